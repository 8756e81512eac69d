{{- $gpu := eq .Values.backend "cuda" }}
{{- $server := .Values.server }}
{{- if regexMatch "^0%? 0%?$" (printf "%v %v" .Values.rollout.maxSurge .Values.rollout.maxUnavailable) }}
{{- fail "rollout.maxSurge and rollout.maxUnavailable cannot both be 0" }}
{{- end }}
{{- $cacheLimit := include "tensorwire.kernelCacheLimit" . }}
{{- $secrets := dict }}
{{- if .Values.tokens.enabled }}{{ $_ := set $secrets "tokens" (include "tensorwire.tokenSecret" .) }}{{ end }}
{{- with include "tensorwire.tlsSecret" . }}{{ $_ := set $secrets "tls" . }}{{ end }}
{{- with .Values.tls.clientCaSecret }}{{ $_ := set $secrets "client-ca" . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tensorwire.metadata" (dict "root" .) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  minReadySeconds: {{ int .Values.rollout.minReadySeconds }}
  progressDeadlineSeconds: {{ add .Values.rollout.minReadySeconds $server.drainDelay $server.shutdownGrace 600 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {{- pick .Values.rollout "maxSurge" "maxUnavailable" | toYaml | nindent 6 }}
  selector:
    matchLabels: {{- include "tensorwire.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tensorwire.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "tensorwire.pod" . | nindent 6 }}
      # The server ends by itself at most 2 s after its grace.
      terminationGracePeriodSeconds: {{ add $server.drainDelay $server.shutdownGrace 5 }}
      {{- with and $gpu .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with concat (and $gpu .Values.gpu.tolerations | default list) (.Values.tolerations | default list) }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "affinity" "topologySpreadConstraints" }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tensorwire.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: server
          {{- include "tensorwire.container" . | nindent 10 }}
          args: {{- include "tensorwire.args" . | nindent 12 }}
          {{- with $server.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: {{ int $server.port }}}
            - {name: metrics, containerPort: {{ int $server.metricsPort }}}
          # The kubelet's gRPC probes cannot speak TLS. The metrics port is always plain HTTP.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          # Patient, because a restart loses the resident tensors.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- include "tensorwire.resources" . | nindent 12 }}
          {{- include "tensorwire.mounts" $secrets | nindent 10 }}
            {{- if $cacheLimit }}
            - {name: cache, mountPath: /var/cache/tensorwire}
            {{- end }}
      {{- include "tensorwire.volumes" $secrets | nindent 6 }}
        {{- with $cacheLimit }}
        # The kubelet evicts a pod whose emptyDir passes its limit, so this one has room to spare.
        - name: cache
          emptyDir: {sizeLimit: {{ divf (include "tensorwire.number" .) 524288 | ceil | int64 }}Mi}
        {{- end }}
