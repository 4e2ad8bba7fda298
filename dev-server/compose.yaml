# Workers that share no folder, with their servers, on one machine. See docs/deployment.md.

x-worker: &worker
  build: {context: .., dockerfile: dev-server/worker.Dockerfile}
  restart: unless-stopped
  stop_grace_period: 45s  # Longer than --drain-seconds.
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
    seaweedfs: {condition: service_healthy}
    temporal: {condition: service_healthy}
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    DITTO_DATABASE_URL: postgresql://ditto:${POSTGRES_PASSWORD:?Set it in dev-server/.env}@postgres/ditto
    DITTO_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in dev-server/.env}@redis
    DITTO_ARTIFACTS_URL: s3://ditto/artifacts
    DITTO_MODEL_QUEUE: ditto-model
    AWS_ENDPOINT_URL: http://seaweedfs:8333
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: ditto
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?Set it in dev-server/.env}
    DITTO_ENCRYPTION_KEYS: ${DITTO_ENCRYPTION_KEYS:-}
    DITTO_MODEL: ${DITTO_MODEL:-}
    OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}

services:
  worker:
    <<: *worker
    command: worker --serve main --metrics 0.0.0.0:9464
    deploy: {replicas: 2}

  model-worker:
    <<: *worker
    command: worker --serve model --concurrency model=16 --metrics 0.0.0.0:9464

  # The development server, on a file. In production, use a cluster or Temporal Cloud.
  temporal:
    image: temporalio/temporal:latest
    command: server start-dev --ip 0.0.0.0 --db-filename /home/temporal/temporal.sqlite
    restart: unless-stopped
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s
      retries: 24

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ditto
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in dev-server/.env}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ditto]
      interval: 5s
      retries: 24

  # No volume: Context is rebuilt from Memory.
  redis:
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in dev-server/.env}"]
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    command: server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -master.telemetry=false
    restart: unless-stopped
    environment:
      AWS_ACCESS_KEY_ID: ditto
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?Set it in dev-server/.env}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["seaweedfs:/data"]
    healthcheck:  # It also makes the bucket.
      test:
        - CMD-SHELL
        - >-
          echo s3.bucket.list | weed shell -master 127.0.0.1:9333 | grep -q 'ditto.*size'
          || { echo s3.bucket.create -name ditto | weed shell -master 127.0.0.1:9333; exit 1; }
      interval: 15s
      retries: 12

volumes:
  postgres:
  seaweedfs:
  temporal:
