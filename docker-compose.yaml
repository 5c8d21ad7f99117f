# Airflow with this package, on PostgreSQL and Celery. See docs/operations.md.
#
#   make .env
#   docker compose up --build --scale worker=2

name: airflow-blocked

x-settings: &settings
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__DAGS_FOLDER: /opt/airflow/dags
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__API__BASE_URL: http://localhost:8080
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?Run `make .env` first.}
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /opt/airflow/logs
  AIRFLOW__CELERY__BROKER_URL: redis://redis:6379/0
  # Not the database, whose address a worker must not have.
  AIRFLOW__CELERY__RESULT_BACKEND: redis://redis:6379/1
  AIRFLOW_CONN_VENDOR: http://vendor:8081
  # The image would wait for a database. `depends_on` does that.
  CONNECTION_CHECK_MAX_COUNT: "0"

x-server-settings: &server-settings
  <<: *settings
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://postgres:${POSTGRES_PASSWORD:?}@postgres:5432/postgres
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?}

x-checks: &checks
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 90s

x-airflow: &airflow
  build: .
  restart: unless-stopped
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - logs:/opt/airflow/logs

x-server: &server
  <<: *airflow
  environment: *server-settings
  networks: [database, work]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *checks
      # Over TCP, as the server that sets up a new volume answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes"]
    networks: [work]
    volumes:
      - redis:/data
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, ping]

  migrate:
    <<: *server
    restart: "no"
    environment:
      <<: *server-settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?}
    command:
      - bash
      - -ec
      - |
        airflow db migrate
        airflow users create --username admin --password "$$ADMIN_PASSWORD" --role Admin \
          --firstname Airflow --lastname Admin --email admin@example.org
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *server
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, curl, --fail, --silent, "http://localhost:8080/api/v2/monitor/health"]

  scheduler:
    <<: *server
    command: [airflow, scheduler]
    healthcheck:
      <<: *checks
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *server
    command: [airflow, dag-processor]
    healthcheck:
      <<: *checks
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  triggerer:
    <<: *server
    command: [airflow, triggerer]
    healthcheck:
      <<: *checks
      test: [CMD, airflow, jobs, check, --local, --job-type, TriggererJob]

  worker:
    <<: *airflow
    command: [airflow, celery, worker]
    environment:
      <<: *settings
      AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
      # So that a stop lets running tasks finish.
      DUMB_INIT_SETSID: "0"
    stop_grace_period: 2m
    networks: [work]
    depends_on:
      api-server: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test:
        - CMD-SHELL
        - celery --broker "$$AIRFLOW__CELERY__BROKER_URL" inspect ping --timeout 20 --destination "celery@$$(hostname)"

  # The fake service that the examples call: curl -X POST localhost:8081/down, and then /up.
  vendor:
    image: python:3.12-slim
    restart: unless-stopped
    init: true
    user: nobody
    working_dir: /srv
    command: [python, -m, harness.vendor, --host, 0.0.0.0, --port, "8081"]
    networks: [work]
    ports: ["127.0.0.1:8081:8081"]
    volumes:
      - ./harness:/srv/harness:ro
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:8081/')"]

networks:
  database: {internal: true}
  work:

volumes:
  logs:
  postgres:
  redis:
