{{- if .Values.replay.enabled }}
{{- $pod := include "cpsnet.pod" (dict
  "root" $ "component" "replay" "command" (prepend .Values.replay.args "replay")
  "values" (set (deepCopy .Values.jobs) "resources" .Values.replay.resources)
  "servers" (list "kafka") "data" .Values.replay.volume
) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job's pod cannot be changed, so another pod is another Job. */}}
  {{- include "cpsnet.metadata" (list $ (print "replay-" (sha256sum $pod | trunc 8))) | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    {{- $pod | nindent 4 }}
{{- end }}
