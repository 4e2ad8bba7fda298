# A worker image. Build it from the repository's root, on any Debian or Ubuntu base with Python 3.11 or later in apt:
#   docker build -f dev-server/worker.Dockerfile -t ditto-worker .
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates fonts-wqy-zenhei git python3-venv ripgrep tini \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 ditto \
    && install -d -o ditto /app

COPY . /tmp/source
RUN python3 -m venv /opt/ditto \
    && /opt/ditto/bin/pip install --no-cache-dir --constraint /tmp/source/constraints.txt \
        "/tmp/source[postgres,s3,mcp,otel,encryption]"

ENV PATH=/opt/ditto/bin:$PATH
USER 10001
# Your own code and ditto.yaml go here. It is also the workspace.
WORKDIR /app
ENTRYPOINT ["tini", "--", "dittoctl"]
CMD ["worker"]
