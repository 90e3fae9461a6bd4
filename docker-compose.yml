# Ripen and its servers on one machine, for development. `docker compose up`, then from the host:
#   export KAFKA_BROKERS=127.0.0.1:9092
#   export DATABASE_URL=postgres://ripen:ripen@127.0.0.1:5432/ripen
#   export SCHEMA_REGISTRY_URL=http://127.0.0.1:8081/apis/ccompat/v6
# `docker compose down --volumes` removes the data.

x-ripen: &ripen
  build: .
  init: true
  environment:
    KAFKA_BROKERS: kafka:19092
    DATABASE_URL: postgres://ripen:ripen@postgres:5432/ripen
    SCHEMA_REGISTRY_URL: http://registry:8080/apis/ccompat/v6

services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 30s
      retries: 18

  postgres:
    image: postgres:17
    # The role has the namespace's name, so by default Ripen's tables would come first in its search_path.
    command: [postgres, -c, search_path=public, -c, max_connections=300, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    ports:
      - 127.0.0.1:5432:5432
    environment:
      POSTGRES_USER: ripen
      POSTGRES_PASSWORD: ripen
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the image's first, temporary server does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ripen]
      interval: 2s
      retries: 60

  # Its schemas are kept in Postgres, because their ids must last as long as the records in Kafka that carry them.
  registry:
    image: apicurio/apicurio-registry-sql:2.3.1.Final
    ports:
      - 127.0.0.1:8081:8080
    environment:
      REGISTRY_DATASOURCE_URL: jdbc:postgresql://postgres:5432/postgres
      REGISTRY_DATASOURCE_USERNAME: ripen
      REGISTRY_DATASOURCE_PASSWORD: ripen
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/apis/ccompat/v6/subjects"]
      interval: 5s
      retries: 36

  setup:
    <<: *ripen
    command: [setup]
    depends_on:
      kafka:
        condition: service_healthy
      postgres:
        condition: service_healthy
      registry:
        condition: service_healthy

  ripen:
    <<: *ripen
    command: [serve]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      setup:
        condition: service_completed_successfully

volumes:
  kafka:
  postgres:
