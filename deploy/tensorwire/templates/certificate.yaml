{{- if include "tensorwire.ownsCertificate" . }}
{{- if not (lookup "v1" "Secret" .Release.Namespace (include "tensorwire.ownTlsSecret" .)) }}
{{- $name := include "tensorwire.name" . }}
{{- $inNamespace := print $name "." .Release.Namespace }}
{{- $hosts := list $name $inNamespace (print $inNamespace ".svc") (print $inNamespace ".svc.cluster.local") "localhost" }}
{{- /* The authority's key is not kept, so clients that trust it trust this one certificate. */}}
{{- $authority := genPrivateKey "ecdsa" | genCAWithKey (print $name " authority") 3650 }}
{{- $server := genPrivateKey "ecdsa" | genSignedCertWithKey $name (list "127.0.0.1" "::1") $hosts 3650 $authority -}}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "tensorwire.metadata" (dict "root" . "suffix" "-tls") | nindent 2 }}
  # A hook is no part of the release, so no upgrade or rollback changes what clients must trust.
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data:
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  ca.crt: {{ b64enc $authority.Cert }}
{{- end }}
{{- end }}
