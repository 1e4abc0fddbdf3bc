{{- $pod := include "cpsnet.pod" (dict
  "root" $ "component" "doctor" "command" (list "cpsnet" "doctor") "values" .Values.jobs
  "servers" (list "kafka" "elasticsearch" "kibana") "admin" true "model" true
) | fromYaml }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $metadata := include "cpsnet.metadata" (list $ "doctor") | fromYaml }}
apiVersion: v1
kind: Pod
{{ toYaml (mergeOverwrite $pod (dict "metadata" (set $metadata "annotations" $hook))) }}
