{{/* Names are fixed: two installations in one cluster would repair the same objects. */}}
{{- define "penstock.labels" -}}
app.kubernetes.io/name: penstock
{{- end }}

{{- define "penstock.metadata" -}}
name: penstock
namespace: {{ .Release.Namespace }}
labels:
  {{- include "penstock.labels" . | nindent 2 }}
{{- end }}

{{- define "penstock.image" -}}
{{- with .Values.image }}
{{- if regexMatch "[:@]" (base .repository) }}
{{- fail "image.repository must be a name alone: use image.tag or image.digest" }}
{{- end }}
{{- /* A number from a values file is a float, which would print with an exponent. */}}
{{- $tag := ternary .tag (int64 .tag | toString) (kindIs "string" .tag) }}
{{- .repository }}:{{ $tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* penstock cannot wait on itself, nor on what it needs in order to start. */}}
{{- define "penstock.notIntercepted" -}}
{{ concat (list .Release.Namespace "kube-system" "cert-manager") .Values.webhook.excludeNamespaces | uniq | toJson }}
{{- end }}

{{/* The loop must not repair what admission does not guard. */}}
{{- define "penstock.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $repair := $config.repair | default dict }}
{{- $excluded := concat (include "penstock.notIntercepted" . | fromJsonArray) ($repair.excludeNamespaces | default list) }}
{{- $_ := set $repair "excludeNamespaces" (uniq $excluded) }}
{{- $_ = set $repair "leaseNamespace" (include "penstock.leaseNamespace" .) }}
{{- set $config "repair" $repair | toYaml }}
{{- end }}

{{- define "penstock.leaseNamespace" -}}
{{ dig "repair" "leaseNamespace" .Release.Namespace .Values.config }}
{{- end }}

{{- define "penstock.repairMode" -}}
{{- /* YAML reads a bare off as false. */}}
{{- $mode := dig "repair" "mode" "enforce" .Values.config | default "off" }}
{{- if and (eq $mode "enforce") (eq (dig "mode" "" .Values.config) "report") }}report{{ else }}{{ $mode }}{{ end }}
{{- end }}
