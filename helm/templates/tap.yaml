{{- range $number, $site := .Values.sites }}
{{- $tap := deepCopy $.Values.tap }}
{{- range $key, $value := $site.tap }}{{ $_ := set $tap $key $value }}{{ end }}
{{- if $tap.enabled }}
{{- $name := $site.name | default "default" }}
{{- if not $tap.nodeSelector }}
  {{- if not (regexMatch "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$" $name) }}
    {{- fail (printf "the site name %q cannot be a node's label; set sites[%d].tap.nodeSelector" $name $number) }}
  {{- end }}
  {{- $_ := set $tap "nodeSelector" (dict "cpsnet/tap" $name) }}
{{- end }}
{{- $interface := required "set tap.interface to the one that gets the mirrored traffic" $tap.interface }}
{{- $command := list "cpsnet" "tap" (print "--site=" $name) (print "--interface=" $interface) (print "--filter=" $tap.filter) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cpsnet.metadata" (list $ (print "tap-" $number)) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cpsnet.selector" $ | nindent 6 }}
      app.kubernetes.io/component: tap
      cpsnet/site: "{{ $number }}"
  template:
    {{- /* Packets are lost while a tap restarts, so only the settings that it reads roll it. */}}
    {{- $read := list (omit $.Values.kafka "username") $.Values.settings.kafka $.Values.settings.service $site.readingsFrom }}
    {{- include "cpsnet.pod" (dict
      "root" $ "component" "tap" "command" $command "values" $tap "servers" (list "kafka") "capture" true
      "port" (add $tap.port $number) "labels" (dict "cpsnet/site" $number) "checksum" (toJson $read)
    ) | nindent 4 }}
{{- end }}
{{- end }}
