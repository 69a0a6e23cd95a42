# Airflow on PostgreSQL, and TensorFlow Serving watching what it publishes. See docs/containers.md.
name: photomill

x-airflow: &airflow
  build: {context: .., dockerfile: docker/Dockerfile, target: airflow}
  init: true
  restart: unless-stopped
  environment: &environment
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run docker/make-secrets}@postgres:5432/airflow
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/make-secrets}
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/make-secrets}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/make-secrets}
    AIRFLOW__LOGGING__BASE_LOG_FOLDER: /data/logs
    HF_HOME: /data/weights
  volumes:
    - data:/data
    - ./photos.photomill.yaml:/opt/dags/photos.photomill.yaml:ro
    - type: bind
      source: ${PHOTOS:?set PHOTOS to the absolute path of your photos}
      target: /photos
      read_only: true
      bind: {create_host_path: false}
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-secrets}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=airflow], interval: 5s, retries: 20}

  migrate:
    <<: *airflow
    command: [db, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [api-server]
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run docker/make-secrets}
    ports: [127.0.0.1:8080:8080]

  scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]

  dag-processor:
    <<: *airflow
    command: [dag-processor]

  # The DAGs defer nothing, but the dashboard shows a missing triggerer as a fault.
  triggerer:
    <<: *airflow
    command: [triggerer, --skip-serve-logs]

  serving:
    image: tensorflow/serving:2.21.0
    user: "1000"
    restart: unless-stopped
    entrypoint: [tensorflow_model_server]
    command: [--model_name=photos, --model_base_path=/data/serving, --port=8500, --rest_api_port=8501]
    volumes: [data:/data:ro]
    ports: [127.0.0.1:8500:8500, 127.0.0.1:8501:8501]
    depends_on:
      migrate: {condition: service_completed_successfully}

volumes:
  data:
  database:
