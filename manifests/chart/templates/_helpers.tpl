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
{{- include "penstock.checkConfig" . }}
{{- $config := deepCopy .Values.config }}
{{- $repair := $config.repair | default dict }}
{{- $excluded := concat (include "penstock.notIntercepted" . | fromJsonArray) ($repair.excludeNamespaces | default list) }}
{{- $_ := set $repair "excludeNamespaces" (uniq $excluded) }}
{{- $_ = set $repair "leaseNamespace" (include "penstock.leaseNamespace" .) }}
{{- $_ = set $config "affinity" (set ($config.affinity | default dict) "fluidLabel" (include "penstock.takesFluidsLabel" . | empty | not)) }}
{{- set $config "repair" $repair | toYaml }}
{{- end }}

{{/* Fluid's own webhook serves the pods with its label, unless the user has brought its profile to replace it. */}}
{{- define "penstock.takesFluidsLabel" -}}
{{ if dig "affinity" "fluidLabel" .Values.fluidProfile .Values.config }}true{{ end }}
{{- end }}

{{- define "penstock.leaseNamespace" -}}
{{ dig "repair" "leaseNamespace" .Release.Namespace .Values.config }}
{{- end }}

{{- define "penstock.repairMode" -}}
{{- /* YAML reads a bare off as false. */}}
{{- $mode := dig "repair" "mode" "enforce" .Values.config | default "off" }}
{{- if and (eq $mode "enforce") (eq (dig "mode" "" .Values.config) "report") }}report{{ else }}{{ $mode }}{{ end }}
{{- end }}

{{- define "penstock.headroomMode" -}}
{{ dig "headroom" "mode" "enforce" .Values.config | default "off" }}
{{- end }}

{{/* This is empty unless one of the two rules that size a CacheRuntime is on. */}}
{{- define "penstock.sizesCaches" -}}
{{ if or (dig "resources" "enabled" true .Values.config) (dig "quota" "enabled" true .Values.config) }}true{{ end }}
{{- end }}

{{- define "penstock.givesPriority" -}}
{{ if dig "priority" "enabled" false .Values.config }}true{{ end }}
{{- end }}

{{/* This is empty unless some rule acts on the pods of every kind of runtime. */}}
{{- define "penstock.protectsPods" -}}
{{ if or (ne (include "penstock.headroomMode" .) "off") (include "penstock.givesPriority" .) }}true{{ end }}
{{- end }}

{{- define "penstock.runtimeResources" -}}
- alluxioruntimes
- goosefsruntimes
- jindoruntimes
- juicefsruntimes
- thinruntimes
- efcruntimes
- vineyardruntimes
- cacheruntimes
- cacheruntimeclasses
{{- end }}

{{/*
Prints a part of a pod's spec: the defaults, under the user's fields. A field that is null is left out.
The defaults are here and not in values.yaml, since `helm upgrade --reuse-values` skips a newer chart's.
*/}}
{{- define "penstock.overlaid" -}}
{{- $merged := .defaults }}
{{- range $key, $value := .own }}
{{- $merged = kindIs "invalid" $value | ternary (omit $merged $key) (set (deepCopy $merged) $key $value) }}
{{- end }}
{{- toYaml $merged }}
{{- end }}

{{/* The replicas and the release hook's pod run in the same places, under the same restrictions. */}}
{{- define "penstock.podSettings" -}}
{{- $defaults := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- if not .Values.platformAssignsUser }}
{{- $defaults = merge $defaults (dict "runAsUser" 65532 "runAsGroup" 65532) }}
{{- end }}
{{- if .Values.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
securityContext:
  {{- include "penstock.overlaid" (dict "defaults" $defaults "own" .Values.podSecurityContext) | nindent 2 }}
{{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "penstock.securityContext" -}}
{{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- include "penstock.overlaid" (dict "defaults" $defaults "own" .Values.securityContext) }}
{{- end }}
