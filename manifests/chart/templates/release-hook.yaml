{{- /*
Only penstock lets a gated pod or an inactive Workload go, or resumes a paused rollout. This Job does so after an
uninstall, and after an upgrade that may leave some with no loop to watch them. By then the chart's own rights are
gone, so it has its own.
*/}}
{{- $watch := .Values.config.watch | default dict }}
{{- $mayStrand := or (eq (include "penstock.repairMode" .) "off") $watch.namespaces $watch.selectors }}
{{- $events := empty $mayStrand | ternary "post-delete" "post-delete,post-upgrade,post-rollback" }}

{{- define "penstock.hookMetadata" -}}
name: penstock-release
labels:
  app.kubernetes.io/name: penstock-release
annotations:
  helm.sh/hook: {{ .events }}
  helm.sh/hook-weight: {{ .weight | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- $first := include "penstock.hookMetadata" (dict "events" $events "weight" 0) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- $first | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $first | nindent 2 }}
rules:
  - apiGroups: [data.fluid.io]
    resources:
      - datasets
      - dataloads
      {{- include "penstock.runtimeResources" . | nindent 6 }}
    verbs: [get]
  - apiGroups: [workload.fluid.io]
    resources: [advancedstatefulsets]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, admissionchecks]
    verbs: [get]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [penstock]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $first | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: penstock-release}
subjects:
  - {kind: ServiceAccount, name: penstock-release, namespace: {{ .Release.Namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace }}
  {{- $first | nindent 2 }}
# A pod that is let go gets the terms that this configuration gives.
data:
  {{- (include (print .Template.BasePath "/config.yaml") . | fromYaml).data | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "penstock.hookMetadata" (dict "events" $events "weight" 1) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "penstock-release") .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: penstock-release
      enableServiceLinks: false
      {{- include "penstock.podSettings" . | trim | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: release
          image: {{ include "penstock.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - release
            - --stranded
            - --config=/etc/penstock/config/config.yaml
            {{- if .Values.fluidProfile }}
            - --fluid-profile=/etc/penstock/config/plugins.profile
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "penstock.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/penstock/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: penstock-release}
