{{- if .Values.retention.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "cpsnet.metadata" (list $ "retention") | nindent 2 }}
spec:
  schedule: {{ .Values.retention.schedule | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 3600
      template:
        {{- include "cpsnet.pod" (dict
          "root" $ "component" "retention" "command" (list "cpsnet" "expire") "values" .Values.jobs
          "servers" (list "elasticsearch") "admin" true
        ) | nindent 8 }}
{{- end }}
