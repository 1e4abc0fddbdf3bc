{{- $v := .Values }}
{{- $join := dict "component" "join" "command" (list "cpsnet" "join") "servers" (list "kafka") "checksum" (include "cpsnet.files" $) }}
{{- $scorer := dict "component" "scorer" "command" (list "cpsnet" "score") "servers" (list "kafka" "elasticsearch") "model" true "gpu" $v.gpu.enabled }}
{{- range $worker := list $join $scorer }}
{{- $component := $worker.component }}
{{- $values := get $v $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cpsnet.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ int $values.replicas }}
  {{- end }}
  progressDeadlineSeconds: 900
  strategy:
    {{- if or $worker.gpu (and $worker.model $v.model.volume) }}
    # An extra pod could wait for ever for a spare GPU, or for a volume that one node holds.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "cpsnet.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    {{- include "cpsnet.pod" (merge (dict "root" $ "values" $values "port" $v.metrics.port) $worker) | nindent 4 }}
{{- if $v.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cpsnet.metadata" (list $ $component) | nindent 2 }}
spec:
  # Never a minimum, which would stop a node with the only worker from draining.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cpsnet.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
{{- if $v.autoscaling.enabled }}
{{- if not $v.metrics.serviceMonitor.enabled }}
{{- fail "autoscaling goes by our metrics; set metrics.serviceMonitor.enabled too" }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "cpsnet.metadata" (list $ $component) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "cpsnet.name" $ }}-{{ $component }}}
  minReplicaCount: {{ max 1 $values.replicas }}
  # One for each partition: the sites', and two for replays.
  maxReplicaCount: {{ max $values.replicas (add (len $v.sites) 2) }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change is a rebalance, so a burst alone causes none.
      behavior:
        scaleUp: {stabilizationWindowSeconds: 120}
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling needs autoscaling.prometheusUrl" $v.autoscaling.prometheusUrl | quote }}
        query: {{ printf "sum(cpsnet_lag_messages{%s, container=%q})" (include "cpsnet.series" $) $component | quote }}
        threshold: "{{ int (get $v.autoscaling (print $component "Lag")) }}"
{{- end }}
{{- end }}
