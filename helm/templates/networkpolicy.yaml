{{- $v := .Values }}
{{- if $v.networkPolicy.enabled }}
{{- $ports := list }}
{{- range splitList "," $v.kafka.bootstrapServers }}
  {{- $ports = append $ports (regexFind ":[0-9]+$" (trim .) | default ":9092") }}
{{- end }}
{{- range list $v.elasticsearch.url $v.kibana.url | compact }}
  {{- $url := urlParse . }}
  {{- $ports = append $ports (regexFind ":[0-9]+$" $url.host | default (eq $url.scheme "https" | ternary ":443" ":80")) }}
{{- end }}
{{- /* The setup Job has a policy of its own, since it runs before the release's exists or changes. */}}
{{- range $name := list "pods" "setup" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cpsnet.metadata" (list $ $name) | nindent 2 }}
  {{- if eq $name "setup" }}
  {{- include "cpsnet.setupHook" -1 | nindent 2 }}
  {{- end }}
spec:
  podSelector:
    matchLabels:
      {{- include "cpsnet.selector" $ | nindent 6 }}
      {{- if eq $name "setup" }}
      app.kubernetes.io/component: setup
      {{- end }}
  policyTypes: [Ingress, Egress]
  {{- with $v.networkPolicy.metricsFrom }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: metrics}]
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports:
        {{- range uniq $ports }}
        - port: {{ trimPrefix ":" . | atoi }}
        {{- end }}
    {{- with $v.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
