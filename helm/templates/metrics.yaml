apiVersion: v1
kind: Service
metadata:
  {{- include "cpsnet.metadata" (list $ "metrics") | nindent 2 }}
spec:
  clusterIP: None
  # A worker that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "cpsnet.selector" $ | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.metrics.port }}, targetPort: metrics}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "cpsnet.metadata" (list $ "metrics") | fromYaml }}
  {{- toYaml (mergeOverwrite $metadata (dict "labels" .labels)) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cpsnet.selector" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .interval | quote }}}
{{- end }}
{{- end }}
