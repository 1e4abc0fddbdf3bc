# Every option that the `restricted` policy allows and that needs no operator.
kafka:
  bootstrapServers: "one.kafka:9093, two.kafka"
  username: "1234"
  password: {secret: kafka-login}
  ca: {configMap: plant-ca}
  clientCertificate: {secret: kafka-certificate}
elasticsearch:
  url: https://search.example
  apiKey: {secret: search-key}
  ca: {secret: search-ca}
kibana: {url: "https://kibana.example:5601/s/plant", ca: {secret: search-ca}}
admin:
  kafka: {username: admin, password: {secret: kafka-admin}}
  elasticsearch: {username: elastic, password: {secret: search-admin, key: elastic}}
sites:
  - {name: north, devices: "name,ip\noven,10.0.0.5\n"}
  - {name: "no", readingsFrom: packets, devicesFile: /inventories/south.csv}
settings:
  detection:
    sensor_trust_s: 2000000
    maintenance: [{start: "2027-03-01T06:00:00Z", until: "2027-03-01T08:00:00Z", reason: "a: b\n#c"}]
image: {registry: "registry.example:5000/", repository: ot/cpsnet, pullSecrets: [pull]}
gpu: {enabled: true, runtimeClassName: nvidia}
model: {volume: {persistentVolumeClaim: {claimName: models}}}
replay: {enabled: true, volume: {persistentVolumeClaim: {claimName: captures}}}
join: {replicas: 2, nodeSelector: {zone: "1"}, tolerations: [{operator: Exists}]}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  extraEgress: [{ports: [{port: 9200}]}]
podLabels: {tier: 1}
podAnnotations: {sidecar.istio.io/inject: false}
extraEnv: [{name: TZ, value: UTC}]
extraVolumes: [{name: inventories, persistentVolumeClaim: {claimName: inventories}}]
extraVolumeMounts: [{name: inventories, mountPath: /inventories}]
