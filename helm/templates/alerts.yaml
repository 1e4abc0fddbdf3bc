{{- if .Values.metrics.alertRules.enabled }}
{{- if not .Values.metrics.serviceMonitor.enabled }}
{{- fail "the alert rules go by the ServiceMonitor's labels; set metrics.serviceMonitor.enabled too" }}
{{- end }}
{{- $ours := include "cpsnet.series" $ }}
{{- $lost := printf `cpsnet_set_aside_total{%s, reason=~"expired|dropped|late|overflow|unknown site"}` $ours }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "cpsnet.metadata" (list $ "alerts") | fromYaml }}
  {{- toYaml (mergeOverwrite $metadata (dict "labels" .Values.metrics.alertRules.labels)) | nindent 2 }}
spec:
  groups:
    - name: cpsnet
      rules:
        - alert: CpsnetWorkerDown
          expr: >-
            absent(up{ {{- $ours }}, container="join"} == 1)
            or absent(up{ {{- $ours }}, container="scorer"} == 1)
          for: 5m
          # absent() drops the namespace, and an AlertmanagerConfig gets only alerts with its own.
          labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
          annotations:
            summary: The join or the scorer has no running pod, so nothing is diagnosed.
        - alert: CpsnetFeedDown
          # Only a feed that has been up: a site may have just one of the two.
          expr: >-
            max by (namespace, site, feed) (cpsnet_feed_up{ {{- $ours }}, container="join"}) == 0
            and max by (namespace, site, feed) (max_over_time(cpsnet_feed_up{ {{- $ours }}}[7d])) == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: {{ "No {{ $labels.feed }} arrive from the site {{ $labels.site }}." | quote }}
        - alert: CpsnetFallingBehind
          expr: min by (namespace, site) (cpsnet_watermark_delay_seconds{ {{- $ours }}, container="scorer"}) > 300
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: {{ "Diagnoses of {{ $labels.site }} are {{ $value | humanizeDuration }} late." | quote }}
        - alert: CpsnetStorageFailing
          expr: sum by (namespace) (increase(cpsnet_documents_total{ {{- $ours }}, outcome="deferred"}[5m])) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Elasticsearch does not take our documents, and scoring waits for it.
        - alert: CpsnetRecordsLost
          # A reason's series starts with its first record, which increase() would miss.
          expr: >-
            sum by (namespace, reason) (
              ({{ $lost }} unless {{ $lost }} offset 15m) or increase({{ $lost }}[15m])
            ) > 100
          labels: {severity: warning}
          annotations:
            summary: {{ "Records are set aside as {{ $labels.reason }}." | quote }}
        - alert: CpsnetDeadLetters
          expr: sum by (namespace) (increase(cpsnet_dead_letters_total{ {{- $ours }}}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Unreadable messages, or rejected documents, went to the dead-letter topic.
        - alert: CpsnetClockSkew
          expr: max by (namespace, site) (abs(cpsnet_clock_skew_seconds{ {{- $ours }}})) > 30
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: {{ "Filebeat's clock and the tap's differ at {{ $labels.site }}." | quote }}
        - alert: CpsnetModelRefused
          expr: sum by (namespace) (increase(cpsnet_models_refused_total{ {{- $ours }}}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: A new model could not be used, and the scorers kept the one before.
        {{- if .Values.gpu.enabled }}
        - alert: CpsnetGpuUnused
          expr: cpsnet_model_info{ {{- $ours }}, backend=~"cpu.*"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A scorer holds a GPU, but scores on the CPU.
        {{- end }}
{{- end }}
