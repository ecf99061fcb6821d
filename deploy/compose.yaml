# Build the image (see Dockerfile), and fill in .env from example.env.
# Then: docker compose -f deploy/compose.yaml up --wait
name: airwing

x-airwing: &airwing
  image: ${IMAGE:-airwing}
  pull_policy: never  # the name is of your own build, and not of a public image
  env_file: .env
  environment:
    AIRWING_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in deploy/.env}@redis:6379/0
  depends_on:
    redis: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 45s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *airwing
  healthcheck:
    test: [CMD, airwing, health]
    interval: 20s
    timeout: 10s
    start_period: 60s

services:
  redis:
    image: redis:7.2
    command:
      - redis-server
      - --port
      - "6379"
      - --dir
      - /data
      - --requirepass
      - ${REDIS_PASSWORD:?Set it in deploy/.env}
      - --appendonly
      - "yes"
      - --appendfsync
      - everysec
      - --maxmemory
      - 1gb
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      start_period: 120s
    volumes: ["redis:/data"]
    restart: unless-stopped

  pilot:
    <<: *worker
    command: [worker, --mode, pilot]

  copilot:
    <<: *worker
    command: [worker, --mode, copilot]

  navigator:
    <<: *worker
    command: [worker, --mode, navigator]

  server:
    <<: *airwing
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    # On this host alone, since it speaks plain HTTP. Put a proxy with TLS in front of it.
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 20s
      timeout: 10s
      start_period: 60s

volumes:
  redis:
