apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cpsnet.metadata" (list $ "settings") | nindent 2 }}
{{ include "cpsnet.files" $ }}
