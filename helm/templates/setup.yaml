# The new settings are tried here first, so that bad ones stop an upgrade before any pod rolls.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cpsnet.metadata" (list $ "setup") | nindent 2 }}
  {{- include "cpsnet.setupHook" -1 | nindent 2 }}
{{ include "cpsnet.files" $ }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "cpsnet.metadata" (list $ "setup") | nindent 2 }}
  {{- include "cpsnet.setupHook" 0 | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    {{- include "cpsnet.pod" (dict
      "root" $ "component" "setup" "command" (list "cpsnet" "setup") "values" .Values.jobs
      "servers" (list "kafka" "elasticsearch" "kibana") "admin" true "settings" "setup"
    ) | nindent 4 }}
