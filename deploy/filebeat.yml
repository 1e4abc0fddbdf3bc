# Sensor readings from an MQTT broker into Kafka, for cpsnet's join. See docs/live.md.
filebeat.inputs:
  - type: mqtt
    hosts: ["${MQTT_BROKER:tcp://localhost:1883}"]
    topics: ["#"]
    qos: 1
    # At most 23 characters. Two clients with one id displace each other at the broker.
    client_id: "${MQTT_CLIENT_ID:cpsnet-filebeat}"
    # username: "${MQTT_USERNAME}"
    # password: "${MQTT_PASSWORD}"
    fields:
      site: "${CPSNET_SITE:default}"
    processors:
      # An id tells Filebeat's retries from equal readings within one millisecond.
      - add_id: ~

# A window waits 12 s for its readings, so they must not sit in the queue.
queue.mem.flush.timeout: 1s

output.kafka:
  hosts: ["${KAFKA_BROKER:localhost:9092}"]
  topic: filebeat
  version: "2.1.0"  # Kafka 4 refuses the default of older Filebeats
  required_acks: -1
  compression: lz4
  # ssl.certificate_authorities: ["/etc/filebeat/kafka-ca.pem"]
  # username: "${KAFKA_USERNAME}"
  # password: "${KAFKA_PASSWORD}"
  # sasl.mechanism: SCRAM-SHA-512
