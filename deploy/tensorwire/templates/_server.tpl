{{/* The server's flags, and the resources that go with them. */}}

{{/* A quantity like 1.5Gi, 2GiB or 500m, as a number. */}}
{{- define "tensorwire.number" -}}
{{- $units := dict "" 1 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[a-zA-Z]*$" (toString .) -}}
{{- mulf (trimSuffix $unit (toString .)) (trimSuffix "B" $unit | get $units) -}}
{{- end -}}

{{- define "tensorwire.memoryLimit" -}}
{{ .Values.server.memoryLimit | default (ternary "" "2Gi" (eq .Values.backend "cuda")) }}
{{- end -}}

{{/* Empty if the pods have no kernel cache. */}}
{{- define "tensorwire.kernelCacheLimit" -}}
{{- $limit := .Values.server.kernelCacheLimit -}}
{{- if and (eq .Values.backend "cuda") (ne (toString $limit) "0") }}{{ $limit | default "256Mi" }}{{ end -}}
{{- end -}}

{{- define "tensorwire.resources" -}}
{{- $server := .Values.server -}}
{{- $gpu := eq .Values.backend "cuda" -}}
{{- $overhead := $server.memoryOverhead | default (ternary "2Gi" "256Mi" $gpu) -}}
{{- /* A GPU pins hostMemoryLimit, which the pod's limit counts. The CPU keeps its tensors in the pod. */ -}}
{{- $terms := list $overhead $server.hostMemoryLimit $server.hostMemoryLimit (ternary $server.hostMemoryLimit (include "tensorwire.memoryLimit" .) $gpu) -}}
{{- $bytes := 0.0 -}}
{{- range $terms }}{{ $bytes = addf $bytes (include "tensorwire.number" .) }}{{ end -}}
{{- $needed := printf "%dMi" (divf $bytes 1048576 | ceil | int64) -}}

{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- $requests := $resources.requests | default dict -}}
{{- $limits := $resources.limits | default dict -}}
{{- $requested := include "tensorwire.number" ($requests.memory | default 0) | float64 -}}
{{- $limit := $limits.memory | default (ternary $requests.memory $needed (gt $requested $bytes)) -}}
{{- if lt (include "tensorwire.number" $limit | float64) $bytes -}}
{{- fail (printf "resources.limits.memory is %v, but the server may use %s (%s); raise it, leave it out, or lower server.hostMemoryLimit%s" $limit $needed (join " + " $terms) (ternary "" " or server.memoryLimit" $gpu)) -}}
{{- end -}}
{{- $_ := set $limits "memory" $limit -}}
{{- $_ := set $requests "memory" ($requests.memory | default $limit) -}}
{{- range $name, $request := pick $requests "cpu" "memory" -}}
{{- $most := get $limits $name | default $request -}}
{{- if lt (include "tensorwire.number" $most | float64) (include "tensorwire.number" $request | float64) -}}
{{- fail (printf "resources.limits.%s is %v, which is below resources.requests.%s, %v" $name $most $name $request) -}}
{{- end -}}
{{- end -}}
{{- if $gpu -}}
{{- range list $requests $limits -}}
{{- if ne (dig $.Values.gpu.resource 1 . | toString) "1" -}}
{{- fail (printf "a server uses one GPU; leave %s out of resources, and raise replicas" $.Values.gpu.resource) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $limits .Values.gpu.resource 1 -}}
{{- end -}}
{{- set (set $resources "requests" $requests) "limits" $limits | toYaml -}}
{{- end -}}

{{/* Flags, since variables would also reach a `tensorwire` command that is run in the pod. */}}
{{- define "tensorwire.args" -}}
{{- $server := .Values.server -}}
{{- if eq (int $server.port) (int $server.metricsPort) -}}
{{- fail "server.port and server.metricsPort must differ" -}}
{{- end -}}
{{- $tls := include "tensorwire.tlsSecret" . -}}
{{- $cacheLimit := include "tensorwire.kernelCacheLimit" . -}}
{{- /* Anyone may write to an emptyDir itself, so the server makes a private folder in it. */ -}}
{{- $flags := dict
  "--listen" (printf "0.0.0.0:%d" (int $server.port))
  "--metrics-listen" (printf "0.0.0.0:%d" (int $server.metricsPort))
  "--backend" .Values.backend
  "--host-memory-limit" $server.hostMemoryLimit
  "--memory-limit" (include "tensorwire.memoryLimit" .)
  "--kernel-cache" (and (eq .Values.backend "cuda") (ternary "off" "/var/cache/tensorwire/kernels" (empty $cacheLimit)))
  "--kernel-cache-limit" $cacheLimit
  "--drain-delay" (int $server.drainDelay | toString)
  "--shutdown-grace" (int $server.shutdownGrace | toString)
  "--log-level" $server.logLevel
  "--log-format" $server.logFormat
  "--token-file" (ternary "/etc/tensorwire/tokens/tokens" "" .Values.tokens.enabled)
  "--tls-cert" (and $tls "/etc/tensorwire/tls/tls.crt")
  "--tls-key" (and $tls "/etc/tensorwire/tls/tls.key")
  "--tls-client-ca" (and .Values.tls.clientCaSecret "/etc/tensorwire/client-ca/ca.crt") -}}

{{- if and .Values.tls.clientCaSecret (not $tls) -}}
{{- fail "tls.clientCaSecret needs tls.secret or tls.generate, for the server's own certificate" -}}
{{- end -}}
{{- if and .Values.tokens.secret (not .Values.tokens.enabled) -}}
{{- fail "tokens.secret is set, but tokens.enabled is false" -}}
{{- end -}}
{{- $args := list -}}
{{- if not (or .Values.tokens.enabled .Values.tls.clientCaSecret) -}}
{{- if not .Values.allowUnauthenticated -}}
{{- fail "anyone who can reach the pods could use them; set tokens.enabled or tls.clientCaSecret, or if that is intended, allowUnauthenticated" -}}
{{- end -}}
{{- $args = append $args "--allow-unauthenticated" -}}
{{- end -}}
{{- if and .Values.tokens.enabled (not $tls) -}}
{{- if not .Values.allowCleartextTokens -}}
{{- fail "tokens would cross the network in the clear; set tls.generate=true or tls.secret, or if a mesh encrypts the link, allowCleartextTokens=true" -}}
{{- end -}}
{{- $args = append $args "--allow-cleartext-tokens" -}}
{{- end -}}

{{- range $server.extraArgs -}}
{{- $flag := splitList "=" . | first -}}
{{- if hasKey $flags $flag -}}
{{- fail (printf "server.extraArgs has %s, which the chart sets from its own values" $flag) -}}
{{- end -}}
{{- end -}}
{{- range $flag, $value := $flags -}}
{{- if $value }}{{ $args = append $args (printf "%s=%v" $flag $value) }}{{ end -}}
{{- end -}}
{{- concat $args ($server.extraArgs | default list) | toYaml -}}
{{- end -}}
