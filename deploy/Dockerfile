# From the repository's root: docker build -f deploy/Dockerfile -t airwing .
ARG PYTHON=3.11

FROM python:${PYTHON}-slim AS build
ARG EXTRAS=web,documents,embeddings,otel,mcp,azure,bedrock,vertex,sql,objects
WORKDIR /src
COPY . .
RUN python -m venv /opt/airwing \
    && /opt/airwing/bin/pip install --no-cache-dir -c deploy/constraints.txt ".[${EXTRAS}]"

FROM python:${PYTHON}-slim
# The tool group `code` also needs bubblewrap, and a container that may create namespaces: see docs/how-to/code.md.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp airwing \
    && install -d -o airwing -g airwing /data
COPY --from=build /opt/airwing /opt/airwing
ENV PATH=/opt/airwing/bin:$PATH AIRWING_DATA_DIR=/data AIRWING_LOG_FORMAT=json HF_HOME=/data/huggingface
# Modules that are put here can be named in AIRWING_AGENTS.
WORKDIR /app
VOLUME /data
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENTRYPOINT ["airwing"]
CMD ["worker"]
