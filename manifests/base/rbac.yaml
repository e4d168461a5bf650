# Generated from manifests/chart by manifests/render. Edit the chart, or patch this with kustomize.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: penstock
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: penstock
  labels:
    app.kubernetes.io/name: penstock
rules:
  - apiGroups: [data.fluid.io]
    resources:
      - datasets
      - dataloads
      - alluxioruntimes
      - goosefsruntimes
      - jindoruntimes
      - juicefsruntimes
      - thinruntimes
      - efcruntimes
      - vineyardruntimes
      - cacheruntimes
      - cacheruntimeclasses
    verbs: [get, list, watch]
  - apiGroups: [workload.fluid.io]
    resources: [advancedstatefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # A node is nominated only where the pod's other volumes can be used.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  # A kind that is not installed is listed once its CRD appears.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, admissionchecks]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, list, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: penstock
  labels:
    app.kubernetes.io/name: penstock
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: penstock}
subjects:
  - {kind: ServiceAccount, name: penstock, namespace: penstock-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: penstock
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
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
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: penstock}
subjects:
  - {kind: ServiceAccount, name: penstock, namespace: penstock-system}
