{{- $ports := merge (deepCopy (.Values.ports | default dict)) (dict "https" 9443 "admin" 8080) }}
{{- if eq (int $ports.https) (int $ports.admin) }}
{{- fail "ports.https and ports.admin must differ" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "penstock.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A node's ports fit one pod, so with as many replicas as nodes a new pod must wait for an old one to go.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "penstock.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "penstock.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The configuration is read once, at start.
        penstock.dev/config-checksum: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: penstock
      enableServiceLinks: false
      {{- include "penstock.podSettings" . | trim | nindent 6 }}
      # The scheduler disregards every spread constraint on a node that lacks the label of any. So nodes have no
      # constraint here, and the anti-affinity keeps the replicas apart.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "penstock.labels" . | nindent 14 }}
      {{- $term := dict "topologyKey" "kubernetes.io/hostname" "matchLabelKeys" (list "pod-template-hash") "labelSelector" (dict "matchLabels" (include "penstock.labels" . | fromYaml)) }}
      {{- $apart := dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term))) }}
      affinity:
        {{- include "penstock.overlaid" (dict "defaults" $apart "own" .Values.affinity) | nindent 8 }}
      containers:
        - name: penstock
          image: {{ include "penstock.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:{{ $ports.https }}
            - --admin-listen=:{{ $ports.admin }}
            - --tls-cert=/etc/penstock/tls/tls.crt
            - --tls-key=/etc/penstock/tls/tls.key
            - --config=/etc/penstock/config/config.yaml
            {{- if .Values.fluidProfile }}
            - --fluid-profile=/etc/penstock/config/plugins.profile
            {{- end }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $ports.https }}}
            - {name: admin, containerPort: {{ $ports.admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "penstock.securityContext" . | nindent 12 }}
          volumeMounts:
            # No subPath: such a mount would never see a renewed certificate.
            - {name: tls, mountPath: /etc/penstock/tls, readOnly: true}
            - {name: config, mountPath: /etc/penstock/config, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ .Values.tls.existingSecret | default "penstock-tls" | quote }}}
        - name: config
          configMap: {name: penstock}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "penstock.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "penstock.labels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "penstock.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "penstock.labels" . | nindent 6 }}
