{{/* Which certificate the server has, if any. */}}

{{- define "tensorwire.ownTlsSecret" -}}
{{ include "tensorwire.name" . }}-tls
{{- end -}}

{{/* Not empty if the server uses the chart's own certificate. */}}
{{- define "tensorwire.ownsCertificate" -}}
{{- $generate := dig "generate" "auto" .Values.tls | toString -}}
{{- if .Values.tls.secret -}}
  {{- if eq $generate "true" }}{{ fail "tls.secret names a certificate, so leave out tls.generate" }}{{ end -}}
{{- else if eq $generate "true" -}}
  true
{{- else if and (eq $generate "auto") (not .Values.allowCleartextTokens) -}}
  {{- if lookup "v1" "Secret" .Release.Namespace (include "tensorwire.ownTlsSecret" .) -}}
    true
  {{- else if or .Values.tokens.enabled .Values.tls.clientCaSecret -}}
    {{- /* Turning TLS on unasked would cut off every client of a running release. */ -}}
    {{- if .Release.IsUpgrade -}}
      {{- fail "this release has no certificate, and tokens must not cross the network in the clear. Set tls.generate=true for the chart to make one (clients then need its ca.crt), or tls.secret to your own; or if a mesh encrypts the link, allowCleartextTokens=true" -}}
    {{- end -}}
    true
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Empty without TLS. */}}
{{- define "tensorwire.tlsSecret" -}}
{{ include "tensorwire.ownsCertificate" . | empty | ternary (.Values.tls.secret | default "") (include "tensorwire.ownTlsSecret" .) }}
{{- end -}}
