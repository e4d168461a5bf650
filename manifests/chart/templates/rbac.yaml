{{- $config := .Values.config }}
{{- $repair := include "penstock.repairMode" . }}
{{- $enforce := eq $repair "enforce" }}
{{- $places := dig "affinity" "enabled" true $config }}
{{- $inPlace := and (include "penstock.sizesCaches" .) (dig "repair" "inPlace" true $config) }}
{{- $resizes := and $enforce (or $inPlace (eq (include "penstock.headroomMode" .) "enforce")) }}
{{- $labelsNodes := and $enforce (dig "repair" "nodeLabels" true $config) (not (dig "watch" "namespaces" list $config)) }}
{{- /* A loop resumes what penstock has paused in every mode, so it may always patch those kinds. */}}
{{- $loop := ne $repair "off" -}}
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
      {{- if or $places $loop }}
      - dataloads
      {{- end }}
      {{- include "penstock.runtimeResources" . | nindent 6 }}
    verbs: [get, list, watch]
  - apiGroups: [workload.fluid.io]
    resources: [advancedstatefulsets]
    verbs: [get, list, watch{{ if $loop }}, patch{{ end }}]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch{{ if $loop }}, patch{{ end }}]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [get, list, watch{{ if $enforce }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch{{ if $loop }}, patch{{ end }}]
  {{- if eq (include "penstock.headroomMode" .) "enforce" }}
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  {{- end }}
  {{- if include "penstock.protectsPods" . }}
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, watch]
  {{- end }}
  {{- if or $places (include "penstock.givesPriority" .) }}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  {{- end }}
  {{- if $resizes }}
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  {{- end }}
  {{- if or $resizes (and $places $loop) }}
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- end }}
  {{- if and $enforce (dig "repair" "evictDeadMounts" false $config) }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if and $places $loop }}
  # A node is nominated only where the pod's other volumes can be used.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  {{- end }}
  # A kind that is not installed is listed once its CRD appears.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [watch]
  {{- if or $places $loop }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch{{ if $labelsNodes }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [{{ $places | ternary "get, list, watch" "list" }}]
  {{- end }}
  {{- if $places }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, admissionchecks]
    verbs: [get, list, watch]
  {{- end }}
  {{- if $loop }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, list, update]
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
{{- if $loop }}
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
