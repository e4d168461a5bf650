image:
  # Build it from the Dockerfile and push it where your nodes can pull it.
  repository: penstock
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., to pin the image whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
  # The limits on bodies and connections are sized for this. Raise it, never lower it.
  limits: {memory: 256Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Unless this has a podAntiAffinity, the replicas get one that keeps them on different nodes.
affinity: {}
podAnnotations: {}
podLabels: {}
# These are added to the arguments and the environment of `penstock serve`.
extraArgs: []
extraEnv: []

# Turn this on where the API server cannot reach pods' addresses. Each replica then needs a node of its own.
hostNetwork: false
ports:
  https: 9443
  admin: 8080
# Fields set here replace the defaults of the same name, which meet the restricted profile. A null removes one.
podSecurityContext: {}
securityContext: {}
# Turn this on to set no user or group id, as OpenShift requires.
platformAssignsUser: false

log:
  format: json
  level: info

# The configuration file; see docs/reference/configuration.md. The chart fills in repair.leaseNamespace,
# and adds the namespaces that it does not intercept to repair.excludeNamespaces. It turns affinity.fluidLabel off,
# unless you set that or fluidProfile, since Fluid's own webhook serves the pods with Fluid's label.
config: {}
# The text of Fluid's plugins.profile: --set-file fluidProfile=plugins.profile
fluidProfile: ""

tls:
  # A kubernetes.io/tls Secret for penstock.<namespace>.svc, in place of cert-manager.
  existingSecret: ""
  # Its CA as PEM: --set-file tls.caBundle=ca.crt. Leave it empty if something else injects the CA.
  caBundle: ""

webhook:
  timeoutSeconds: 10
  failurePolicy:
    # Cache workloads and pods that require a dataset. A missed write wipes a cache's limits.
    guarded: Fail
    other: Ignore
  # Never intercepted, beside the release's own namespace, kube-system and cert-manager.
  excludeNamespaces: []
  # Turn this on if your placeholders have no application id label. Every pod's creation then pays for a condition.
  unlabelledPlaceholders: false
  annotations: {}

networkPolicy:
  # The addresses or CIDR ranges that the API server's calls come from, as penstock's pods see them.
  # If there are any, a NetworkPolicy lets only them reach the webhook's port.
  apiServerAddresses: []
  # The NetworkPolicy peers that may then reach the admin port, for the metrics. With none, all may.
  metricsFrom: []

monitoring:
  # This and the alerts need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # This is a ConfigMap with the label that Grafana's sidecar looks for.
  dashboard:
    enabled: false
    labels: {}
