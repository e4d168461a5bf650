{{- $config := .Values.config }}
{{- $repair := include "penstock.repairMode" . }}
{{- $enforce := eq $repair "enforce" }}
{{- $places := dig "affinity" "enabled" true $config }}
{{- $inPlace := and (include "penstock.sizesCaches" .) (dig "repair" "inPlace" true $config) }}
{{- $resizes := and $enforce (or $inPlace (eq (include "penstock.headroomMode" .) "enforce")) }}
{{- $reowns := and $enforce (dig "owners" "enabled" true $config) }}
{{- /* Letting a gated pod go is no repair, so it needs only a loop. */}}
{{- $ungates := and $places (ne $repair "off") (ne (dig "mode" "" $config) "report") -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "penstock.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: penstock
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
rules:
  - apiGroups: [data.fluid.io]
    resources:
      - datasets
      {{- if $places }}
      - dataloads
      {{- end }}
      {{- include "penstock.runtimeResources" . | nindent 6 }}
    verbs: [get, list, watch]
  - apiGroups: [workload.fluid.io]
    resources: [advancedstatefulsets]
    verbs: [get, list, watch{{ if $enforce }}, patch{{ end }}]
  - apiGroups: [apps]
    resources: [statefulsets, deployments, daemonsets]
    verbs: [get, list, watch{{ if $enforce }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch{{ if or $resizes $reowns $ungates }}, patch{{ end }}]
  {{- if $resizes }}
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  {{- end }}
  {{- if or $places (ne $repair "off") }}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [{{ $places | ternary "get, list, watch" "list" }}]
  {{- end }}
  {{- if ne $repair "off" }}
  {{- if dig "repair" "nodeLabels" true $config }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch{{ if and $enforce (not (dig "watch" "namespaces" list $config)) }}, patch{{ end }}]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: penstock
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: penstock}
subjects:
  - {kind: ServiceAccount, name: penstock, namespace: {{ .Release.Namespace }}}
{{- if ne $repair "off" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: penstock
  namespace: {{ include "penstock.leaseNamespace" . }}
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [penstock]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: penstock
  namespace: {{ include "penstock.leaseNamespace" . }}
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: penstock}
subjects:
  - {kind: ServiceAccount, name: penstock, namespace: {{ .Release.Namespace }}}
{{- end }}
