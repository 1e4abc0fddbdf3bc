{{- define "cpsnet.settings" -}}
{{- $v := .Values -}}
{{- $sites := list -}}
{{- range $number, $site := $v.sites -}}
  {{- $entry := dict "name" ($site.name | default "default") "readings_from" ($site.readingsFrom | default "filebeat") -}}
  {{- if and $site.devices $site.devicesFile -}}
    {{- fail (printf "sites[%d] has both devices and devicesFile; give one" $number) -}}
  {{- else if $site.devices -}}
    {{- $_ := set $entry "devices" (printf "/etc/cpsnet/settings/devices-%d.csv" $number) -}}
  {{- else if $site.devicesFile -}}
    {{- $_ := set $entry "devices" $site.devicesFile -}}
  {{- end -}}
  {{- $sites = append $sites $entry -}}
{{- end -}}
{{- $given := dict
  "sites" $sites
  "kafka" (dict
    "bootstrap_servers" (required "set kafka.bootstrapServers to your brokers, as host:port" $v.kafka.bootstrapServers)
    "topic_prefix" $v.kafka.topicPrefix
    "tls" $v.kafka.tls
    "sasl_mechanism" $v.kafka.saslMechanism)
  "elasticsearch" (dict
    "url" (required "set elasticsearch.url to your search server, as https://host:9200" $v.elasticsearch.url)
    "index_prefix" $v.elasticsearch.indexPrefix)
  "kibana" (dict "url" $v.kibana.url "public_url" $v.kibana.publicUrl "detection_rule" $v.kibana.detectionRule)
  "filebeat" (dict "topics" $v.filebeat.topics)
  "retention" (dict "diagnoses_days" (int $v.retention.diagnosesDays) "incidents_days" (int $v.retention.incidentsDays))
-}}
{{- toToml (mergeOverwrite (deepCopy $v.settings) $given) -}}
{{- end }}

{{/* A ConfigMap's content. Inventories are binary, which keeps a spreadsheet's encoding intact. */}}
{{- define "cpsnet.files" -}}
data:
  settings.toml: |
    {{- include "cpsnet.settings" . | trim | nindent 4 }}
{{- $inventories := dict }}
{{- range $number, $site := .Values.sites }}
  {{- with $site.devices }}{{ $_ := set $inventories (printf "devices-%d.csv" $number) (b64enc .) }}{{ end }}
{{- end }}
{{- with $inventories }}
binaryData:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
How a pod reaches one server, as YAML: `env` by setting, and the `sources` of its files.
Takes (list $ server isAdmin). A pod gets the secrets of only the servers that it uses.
*/}}
{{- define "cpsnet.access" -}}
{{- $ := index . 0 }}{{ $name := index . 1 -}}
{{- $server := get $.Values $name -}}
{{- $login := $server }}{{ $where := $name -}}
{{- $admin := get $.Values.admin $name | default dict -}}
{{- if and (index . 2) (or $admin.username ($admin.password).secret ($admin.apiKey).secret) -}}
  {{- $login = $admin }}{{ $where = print "admin." $name -}}
{{- end -}}
{{- if ne (empty $login.username) (empty ($login.password).secret) -}}
  {{- fail (printf "%s.username and %s.password.secret need each other" $where $where) -}}
{{- end -}}
{{- if and $server.ca.secret $server.ca.configMap -}}
  {{- fail (printf "%s.ca has both a secret and a configMap; give one" $name) -}}
{{- end -}}
{{- $password := $login.password | default dict }}{{ $apiKey := $login.apiKey | default dict -}}
{{- $pair := $server.clientCertificate | default dict -}}
{{- $env := dict }}{{ $sources := list -}}
{{- with $login.username }}{{ $_ := set $env "username" . }}{{ end -}}
{{- range list
  (list "password" "secret" $password.secret $password.key)
  (list "api_key" "secret" $apiKey.secret $apiKey.key)
  (list "ca" "secret" $server.ca.secret $server.ca.key)
  (list "ca" "configMap" $server.ca.configMap $server.ca.key)
  (list "certificate" "secret" $pair.secret $pair.certificateKey)
  (list "key" "secret" $pair.secret $pair.privateKeyKey)
-}}
  {{- $file := index . 0 }}{{ $kind := index . 1 }}{{ $object := index . 2 }}{{ $key := index . 3 -}}
  {{- if $object -}}
    {{- $_ := set $env (print $file "_file") (printf "/etc/cpsnet/%s/%s" $name $file) -}}
    {{- $sources = append $sources (dict $kind (dict "name" $object "items" (list (dict "key" $key "path" $file)))) -}}
  {{- end -}}
{{- end -}}
{{- toYaml (dict "env" $env "sources" $sources) -}}
{{- end }}
