# Team mode on one machine. Secrets and other settings go in docker/.env: see docs/guides/operations.md.
name: transom

x-transom: &transom
  build:
    context: ..
    dockerfile: docker/Dockerfile
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://transom@postgres:5432/transom
    # Apart from the URL, so that it may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}
    REDIS_URL: redis://redis:6379/0
    TRANSOM_SECRET_KEY: ${TRANSOM_SECRET_KEY:?set TRANSOM_SECRET_KEY in docker/.env}
    TRANSOM_URL: ${TRANSOM_URL:-http://localhost:8000}
    TRANSOM_ALLOWED_HOSTS: ${TRANSOM_ALLOWED_HOSTS:-server}
    TRANSOM_LOG_LEVEL: ${TRANSOM_LOG_LEVEL:-info}
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 45s
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *transom
    command: [transom, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["server:/data"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from http.client import HTTPConnection as C; c = C("127.0.0.1", 8000); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *transom
    command: [transom, worker]
    healthcheck:
      test: [CMD-SHELL, 'find "$$TRANSOM_DATA_DIR" -name worker-alive -mmin -1 | grep -q .']
      interval: 10s
      start_period: 60s

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: transom
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the image first starts a temporary server that listens only on its socket file.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, transom]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    # It holds nothing that must survive a restart.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

volumes:
  server:
  postgres:
