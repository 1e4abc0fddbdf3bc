# Only kafka.bootstrapServers and elasticsearch.url must be given.
# Secrets and CA bundles are ones that already exist in the release's namespace.

kafka:
  bootstrapServers: ""  # host:port, separated by commas
  topicPrefix: cpsnet  # of our topics and consumer groups
  tls: false  # a ca or a clientCertificate implies it
  saslMechanism: SCRAM-SHA-512
  username: ""
  password: {secret: "", key: password}
  ca: {secret: "", configMap: "", key: ca.crt}
  clientCertificate: {secret: "", certificateKey: tls.crt, privateKeyKey: tls.key}

elasticsearch:
  url: ""
  indexPrefix: cpsnet
  username: ""
  password: {secret: "", key: password}
  apiKey: {secret: "", key: api-key}  # in its encoded form, instead of a username
  ca: {secret: "", configMap: "", key: ca.crt}
  clientCertificate: {secret: "", certificateKey: tls.crt, privateKeyKey: tls.key}

kibana:
  url: ""  # if given, the setup Job loads the views, with its Elasticsearch login
  publicUrl: ""  # as a browser reaches it, for links
  detectionRule: true
  ca: {secret: "", configMap: "", key: ca.crt}

filebeat:
  topics: [filebeat]

# Logins for the setup and retention Jobs and for `helm test`, so that the workers' can be weak.
admin:
  kafka:
    username: ""
    password: {secret: "", key: password}
  elasticsearch:
    username: ""
    password: {secret: "", key: password}
    apiKey: {secret: "", key: api-key}

# A site's place in this list decides its partition, so only append.
sites:
  - name: default  # as in Filebeat's fields.site
    readingsFrom: filebeat  # or packets: the MQTT publishes that the tap sees
    devices: ""  # the inventory's CSV text: --set-file 'sites[0].devices=devices.csv'
    devicesFile: ""  # or its path in extraVolumeMounts, once all inventories pass 500 kB
    tap: {}  # this site's own enabled, interface, filter and nodeSelector

# Any other setting, as in docs/settings.md. For example: {detection: {close_after_s: 60}}
settings: {}

image:
  registry: ""
  repository: cpsnet
  tag: ""  # by default, the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

join:
  replicas: 1  # more than the number of sites, plus two for replays, would idle
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1280Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

scorer:
  replicas: 1
  threads: 2
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Gives each scorer one NVIDIA GPU, and the image whose tag ends in -cuda.
gpu:
  enabled: false
  runtimeClassName: ""
  memoryLimit: 6Gi  # of main memory, which CUDA's libraries fill

# A model of your own. Scorers take up a new file without a restart.
model:
  volume: {}  # any volume source, such as {persistentVolumeClaim: {claimName: models}}
  path: model.safetensors

# For each site, a DaemonSet on the nodes labelled cpsnet/tap=<the site's name>.
# It needs the host's network and CAP_NET_RAW, which `restricted` and `baseline` refuse.
tap:
  enabled: false
  interface: ""
  filter: ""  # frames to keep, in tcpdump's syntax
  nodeSelector: {}  # instead of that label
  tolerations: []
  port: 9465  # on the node, for probes and metrics; later sites count up from it
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}

# A Job that runs `replay`, and runs again when these values or the image change.
replay:
  enabled: false
  args: [datasense, --speed, 10x]  # with no path: a simulated recording
  volume: {}  # any volume source, mounted at /data
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

retention:
  enabled: true
  schedule: "17 3 * * *"
  diagnosesDays: 7
  incidentsDays: 400

# For the setup, retention and replay Jobs, and for `helm test`, which loads the model.
jobs:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1536Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

metrics:
  port: 9464
  # These two need the Prometheus Operator.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alertRules: {enabled: false, labels: {}}

# Needs KEDA, and metrics.serviceMonitor. Each of `replicas` becomes a minimum.
autoscaling:
  enabled: false
  prometheusUrl: ""
  joinLag: 2000  # waiting Kafka records for each worker
  scorerLag: 30  # a window is about one record

podDisruptionBudget:
  enabled: true

# Lets out only DNS and the ports in the addresses above.
networkPolicy:
  enabled: false
  metricsFrom: []  # NetworkPolicy peers that may scrape; by default, nobody
  extraEgress: []  # rules for brokers, or pods behind a Service, that listen on other ports

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532  # on OpenShift, set these three to null
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

serviceAccountName: ""  # an existing one; no pod talks to Kubernetes
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
