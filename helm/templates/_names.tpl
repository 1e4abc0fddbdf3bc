{{/* Short enough for every suffix, under a CronJob's limit of 52 characters. */}}
{{- define "cpsnet.name" -}}
{{- $name := contains "cpsnet" .Release.Name | ternary .Release.Name (print .Release.Name "-cpsnet") -}}
{{- $name = regexMatch "^[a-z]" $name | ternary $name (print "r" $name) | replace "." "-" -}}
{{- gt (len $name) 40 | ternary (printf "%s-%s" (trunc 33 $name) (sha256sum $name | trunc 6)) $name -}}
{{- end }}

{{- define "cpsnet.selector" -}}
app.kubernetes.io/name: cpsnet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ suffix). */}}
{{- define "cpsnet.metadata" -}}
{{- $ := first . -}}
name: {{ include "cpsnet.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "cpsnet.selector" $ | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* What the setup Job needs must be a hook too, of a lower weight: the rest comes after it. */}}
{{- define "cpsnet.setupHook" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* PromQL's label matchers for this release. */}}
{{- define "cpsnet.series" -}}
namespace="{{ .Release.Namespace }}", service="{{ include "cpsnet.name" . }}-metrics"
{{- end }}
