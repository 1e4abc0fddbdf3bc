# A whole stack for a trial, on this machine's loopback address. It is not for a plant:
# nothing is encrypted, and Kafka and Mosquitto ask for no login.
#
#   docker compose up --build --detach
#   docker compose run --rm replay       ends with a link; log in as elastic, with cpsnet-trial
#   docker compose down --volumes
name: cpsnet-trial

x-cpsnet: &cpsnet
  image: cpsnet:trial
  pull_policy: never  # `setup` builds it
  read_only: true
  volumes: [/tmp]
  cap_drop: [ALL]
  environment:
    CPSNET_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    CPSNET_ELASTICSEARCH__URL: http://elasticsearch:9200
    CPSNET_ELASTICSEARCH__USERNAME: elastic
    CPSNET_ELASTICSEARCH__PASSWORD: &password ${TRIAL_PASSWORD:-cpsnet-trial}
    CPSNET_KIBANA__URL: http://kibana:5601
    CPSNET_KIBANA__PUBLIC_URL: http://localhost:5601

x-worker: &worker
  <<: *cpsnet
  restart: on-failure
  depends_on:
    setup: {condition: service_completed_successfully}

x-patience: &patience {interval: 5s, timeout: 15s, retries: 90}

services:
  kafka:
    image: &kafka apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s

  filebeat-topic:
    image: *kafka
    entrypoint: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092"]
    command: [--create, --if-not-exists, --topic, filebeat]
    depends_on:
      kafka: {condition: service_healthy}

  # Security is on because Kibana's detection rules need it.
  elasticsearch:
    image: &elasticsearch docker.elastic.co/elasticsearch/elasticsearch:8.19.0
    ports: ["127.0.0.1:9200:9200"]
    environment:
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      ELASTIC_PASSWORD: *password
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    healthcheck:
      <<: *patience
      test:
        - CMD-SHELL
        - curl -fsu "elastic:$$ELASTIC_PASSWORD" "localhost:9200/_cluster/health?wait_for_status=yellow"

  kibana-login:
    image: *elasticsearch
    entrypoint: [curl, -fsS, --retry, "10", -H, "content-type: application/json"]
    command:
      - --user
      - elastic:${TRIAL_PASSWORD:-cpsnet-trial}
      - --data
      - '{"password": "kibana-trial"}'
      - http://elasticsearch:9200/_security/user/kibana_system/_password
    depends_on:
      elasticsearch: {condition: service_healthy}

  kibana:
    image: docker.elastic.co/kibana/kibana:8.19.0
    ports: ["127.0.0.1:5601:5601"]
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
      ELASTICSEARCH_USERNAME: kibana_system
      ELASTICSEARCH_PASSWORD: kibana-trial
      XPACK_ENCRYPTEDSAVEDOBJECTS_ENCRYPTIONKEY: for-a-trial-only-and-no-secret-at-all
      TELEMETRY_OPTIN: "false"
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fs, "http://localhost:5601/api/status"]
    depends_on:
      kibana-login: {condition: service_completed_successfully}

  mosquitto:
    image: eclipse-mosquitto:2
    command: [mosquitto, -c, /mosquitto-no-auth.conf]
    ports: ["127.0.0.1:1883:1883"]

  filebeat:
    image: docker.elastic.co/beats/filebeat:8.19.0
    command: [-e, --strict.perms=false]
    environment:
      MQTT_BROKER: tcp://mosquitto:1883
      KAFKA_BROKER: kafka:19092
    volumes: ["./deploy/filebeat.yml:/usr/share/filebeat/filebeat.yml:ro,z"]
    depends_on:
      mosquitto: {condition: service_started}
      filebeat-topic: {condition: service_completed_successfully}

  setup:
    <<: *cpsnet
    build: .
    pull_policy: build
    command: [setup]
    depends_on:
      filebeat-topic: {condition: service_completed_successfully}
      kibana: {condition: service_healthy}

  join:
    <<: *worker
    command: [join]

  scorer:
    <<: *worker
    command: [score]

  # Sees what reaches Mosquitto, and nothing else of this machine's traffic.
  tap:
    <<: *worker
    command: [tap, --interface, eth0]
    network_mode: service:mosquitto
    cap_add: [NET_RAW]

  replay:
    <<: *cpsnet
    profiles: [tools]
    entrypoint: [replay]
    command: [datasense, --speed, max]

  doctor:
    <<: *cpsnet
    profiles: [tools]
    command: [doctor]
