{{/* A values file's numbers are floats, which toString writes as 2.0270104e+07. */}}
{{- define "cpsnet.text" }}{{ kindIs "float64" . | ternary (toJson .) (toString .) }}{{ end }}

{{/* Kubernetes expands $(NAME) in arguments and variables, and reads $$ as one dollar. */}}
{{- define "cpsnet.literal" }}{{ include "cpsnet.text" . | replace "$" "$$" | toJson }}{{ end }}

{{/*
Every pod of the chart. Takes a dict:
  root, component, command     the chart's context, and what to run
  values                       resources, nodeSelector, tolerations, affinity, threads
  servers, admin               which servers it reaches, and whether with the admin logins
  port                         for a service: its probes and metrics
  settings, checksum, labels   another ConfigMap; what else must roll it; more labels
  model, gpu, data, capture    what else it is given
*/}}
{{- define "cpsnet.pod" -}}
{{- $v := .root.Values }}{{ $root := .root }}{{ $admin := .admin -}}
{{- $access := dict -}}
{{- range .servers }}{{ $_ := set $access . (include "cpsnet.access" (list $root . $admin) | fromYaml) }}{{ end -}}
{{- $mounted := list -}}
{{- range $name, $each := $access }}{{ if $each.sources }}{{ $mounted = append $mounted $name }}{{ end }}{{ end -}}
{{- $model := and .model $v.model.volume -}}
{{- $resources := deepCopy (.values.resources | default dict) -}}
{{- $tolerations := .values.tolerations | default list -}}
{{- if .gpu -}}
  {{- $_ := mergeOverwrite $resources (dict "limits" (dict "nvidia.com/gpu" 1 "memory" $v.gpu.memoryLimit)) -}}
  {{- $tolerations = append $tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") -}}
{{- end -}}
metadata:
  labels:
    {{- include "cpsnet.selector" $root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
    {{- range $name, $value := merge (dict) (.labels | default dict) $v.podLabels }}
    {{ $name | quote }}: {{ include "cpsnet.text" $value | quote }}
    {{- end }}
  annotations:
    {{- if .port }}
    checksum/settings: {{ .checksum | default (include "cpsnet.settings" $root) | sha256sum | quote }}
    {{- end }}
    {{- range $name, $value := $v.podAnnotations }}
    {{ $name | quote }}: {{ include "cpsnet.text" $value | quote }}
    {{- end }}
spec:
  # A Service named like us would otherwise set variables that start with CPSNET_.
  enableServiceLinks: false
  automountServiceAccountToken: false
  {{- if not .port }}
  restartPolicy: Never
  {{- end }}
  {{- if .capture }}
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  {{- range $key, $value := dict
    "serviceAccountName" $v.serviceAccountName
    "priorityClassName" $v.priorityClassName
    "runtimeClassName" (and .gpu $v.gpu.runtimeClassName)
    "securityContext" $v.podSecurityContext
    "nodeSelector" .values.nodeSelector
    "affinity" .values.affinity
    "tolerations" $tolerations
  }}
  {{- with $value }}
  {{- toYaml (dict $key .) | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with $v.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- $repository := list (trimSuffix "/" $v.image.registry) $v.image.repository | compact | join "/" }}
      image: {{ printf "%s:%s%s" $repository ($v.image.tag | default $root.Chart.AppVersion) (ternary "-cuda" "" (eq .gpu true)) | quote }}
      imagePullPolicy: {{ $v.image.pullPolicy }}
      command: [{{ first .command }}]
      args:
        {{- range rest .command }}
        - {{ include "cpsnet.literal" . }}
        {{- end }}
      env:
        - {name: CPSNET_CONFIG, value: /etc/cpsnet/settings/settings.toml}
        {{- if .port }}
        # Not every address: the tap's node also has one on the plant's network.
        - {name: CPSNET_SERVICE__HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: CPSNET_SERVICE__PORT, value: "{{ int .port }}"}
        {{- end }}
        {{- if $model }}
        - {name: CPSNET_MODEL, value: {{ include "cpsnet.literal" (print "/models/" $v.model.path) }}}
        {{- end }}
        {{- range $name, $each := $access }}
        {{- range $setting, $value := $each.env }}
        - {name: CPSNET_{{ upper $name }}__{{ upper $setting }}, value: {{ include "cpsnet.literal" $value }}}
        {{- end }}
        {{- end }}
        # The root is read-only. Compiled kernels stay here through a container's restarts.
        - {name: HOME, value: /tmp}
        - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
        - {name: TORCHINDUCTOR_CACHE_DIR, value: /tmp/torch}
        # These libraries would start a thread for each core of the node.
        {{- $threads := .values.threads | default 1 | int }}
        {{- range list "OMP_NUM_THREADS" "POLARS_MAX_THREADS" }}
        - {name: {{ . }}, value: "{{ $threads }}"}
        {{- end }}
        {{- with $v.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if .port }}
      ports:
        - {name: metrics, containerPort: {{ int .port }}}
      # Ten minutes to compile the kernels and restore its state, before liveness counts.
      startupProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 120}
      readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
      livenessProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 4}
      {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{ toJson $resources }}
      securityContext:
        readOnlyRootFilesystem: true
        {{- if .capture }}
        # A user other than root gains NET_RAW only from tcpdump's file capability, and that
        # counts as an escalation. Nothing else can be gained, as the rest are dropped.
        allowPrivilegeEscalation: true
        capabilities: {drop: [ALL], add: [NET_RAW]}
        {{- else }}
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        {{- end }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: settings, mountPath: /etc/cpsnet/settings, readOnly: true}
        {{- range $mounted }}
        - {name: {{ . }}, mountPath: /etc/cpsnet/{{ . }}, readOnly: true}
        {{- end }}
        {{- if $model }}
        - {name: model, mountPath: /models, readOnly: true}
        {{- end }}
        {{- if .data }}
        - {name: data, mountPath: /data, readOnly: true}
        {{- end }}
        {{- with $v.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: settings, configMap: {name: {{ include "cpsnet.name" $root }}-{{ .settings | default "settings" }}}}
    {{- range $mounted }}
    - {name: {{ . }}, projected: {sources: {{ toJson (get $access .).sources }}}}
    {{- end }}
    {{- if $model }}
    - {{ merge (dict "name" "model") $model | toJson }}
    {{- end }}
    {{- with .data }}
    - {{ merge (dict "name" "data") . | toJson }}
    {{- end }}
    {{- with $v.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
