filebeat.inputs:
  - type: mqtt
    hosts: ["tcp://mosquitto:1883"]
    topics: ["#"]
    client_id: filebeat-cpsnet  # two inputs with the same id displace each other
    fields: {site: default}

# Its default holds events for 10 s, which would delay every window by as much.
queue.mem.flush.timeout: 1s

output.kafka:
  hosts: ["kafka:19092"]
  topic: filebeat
  version: "2.1.0"  # the oldest protocol that Kafka 4 speaks
  required_acks: -1
