# Adds Postgres to compose.yaml. Set POSTGRES_PASSWORD in .env.
# Then: docker compose -f deploy/compose.yaml -f deploy/compose.postgres.yaml up --wait
x-database: &database
  environment:
    AIRWING_DATABASE_URL: postgresql://airwing:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres:5432/airwing
  depends_on:
    postgres: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: airwing
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, airwing]
      interval: 5s
      start_period: 120s
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

  pilot: *database
  copilot: *database
  navigator: *database
  server: *database

volumes:
  postgres:
