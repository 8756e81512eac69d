{{- if .Values.loadTest.enabled }}
{{- $test := .Values.loadTest }}
{{- $args := list (print "--server=" (include "tensorwire.address" .)) }}
{{- $secrets := dict }}
{{- $tls := include "tensorwire.tlsSecret" . }}

{{- if .Values.tokens.enabled }}
{{- if and .Values.tokens.secret (not $test.tokenSecret) }}
{{- fail "with tokens.secret, the load test needs loadTest.tokenSecret: a Secret with one token in the key `token`" }}
{{- end }}
{{- $_ := set $secrets "token" ($test.tokenSecret | default (include "tensorwire.tokenSecret" .)) }}
{{- $args = append $args "--token-file=/etc/tensorwire/token/token" }}
{{- if not $tls }}{{ $args = append $args "--allow-cleartext-tokens" }}{{ end }}
{{- end }}

{{- if and (or $test.caSecret $test.serverName $test.tlsSecret) (not $tls) }}
{{- fail "loadTest.caSecret, serverName and tlsSecret are for TLS, which needs tls.secret or tls.generate" }}
{{- end }}
{{- if $tls }}
{{- $args = append $args "--tls" }}
{{- with $test.caSecret | default (and (include "tensorwire.ownsCertificate" .) $tls) }}
{{- $_ := set $secrets "ca" . }}
{{- $args = append $args "--tls-ca=/etc/tensorwire/ca/ca.crt" }}
{{- end }}
{{- with $test.serverName }}{{ $args = append $args (print "--tls-server-name=" .) }}{{ end }}
{{- end }}

{{- if .Values.tls.clientCaSecret }}
{{- $_ := required "with mutual TLS, the load test needs loadTest.tlsSecret: a client's certificate" $test.tlsSecret | set $secrets "tls" }}
{{- $args = concat $args (list "--tls-cert=/etc/tensorwire/tls/tls.crt" "--tls-key=/etc/tensorwire/tls/tls.key") }}
{{- end -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tensorwire.metadata" (dict "root" . "suffix" "-load-test" "component" "load-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  parallelism: {{ int $test.pods }}
  completions: {{ int $test.pods }}
  backoffLimit: 0
  activeDeadlineSeconds: {{ int $test.deadline }}
  # Uninstalling leaves a hook behind.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "tensorwire.selectorOf" (list . "load-test") | nindent 8 }}
    spec:
      {{- include "tensorwire.pod" . | nindent 6 }}
      nodeSelector: {{- $test.nodeSelector | default dict | toYaml | nindent 8 }}
      tolerations: {{- $test.tolerations | default list | toYaml | nindent 8 }}
      restartPolicy: Never
      containers:
        - name: load
          {{- include "tensorwire.container" . | nindent 10 }}
          command: [tensorwire-load]
          args: {{- concat $args ($test.args | default list) | toYaml | nindent 12 }}
          resources: {{- $test.resources | default dict | toYaml | nindent 12 }}
          {{- include "tensorwire.mounts" $secrets | nindent 10 }}
      {{- include "tensorwire.volumes" $secrets | nindent 6 }}
{{- end }}
