# Generated from manifests/chart by manifests/render. Edit the chart, or patch this with kustomize.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: penstock
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock
---
apiVersion: v1
kind: Service
metadata:
  name: penstock
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
spec:
  selector:
    app.kubernetes.io/name: penstock
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: penstock
      annotations:
        # The configuration is read once, at start.
        penstock.dev/config-checksum: "44dd916366681ea36b7adb10a45b290fd2ee458b1d2bddc50e39086217d66272"
    spec:
      serviceAccountName: penstock
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      # The scheduler disregards every spread constraint on a node that lacks the label of any. So nodes have no
      # constraint here, and the anti-affinity keeps the replicas apart.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: penstock
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: penstock
              matchLabelKeys:
              - pod-template-hash
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
        - name: penstock
          image: "penstock:0.4.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=:9443
            - --admin-listen=:8080
            - --tls-cert=/etc/penstock/tls/tls.crt
            - --tls-key=/etc/penstock/tls/tls.key
            - --config=/etc/penstock/config/config.yaml
            - --log-format=json
            - --log-level=info
          ports:
            - {name: https, containerPort: 9443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            # No subPath: such a mount would never see a renewed certificate.
            - {name: tls, mountPath: /etc/penstock/tls, readOnly: true}
            - {name: config, mountPath: /etc/penstock/config, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: "penstock-tls"}
        - name: config
          configMap: {name: penstock}
