# Generated from manifests/chart by manifests/render. Edit the chart, or patch this with kustomize.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock
  namespace: penstock-system
  labels:
    app.kubernetes.io/name: penstock
data:
  config.yaml: |
    affinity:
      fluidLabel: false
    repair:
      excludeNamespaces:
      - penstock-system
      - kube-system
      - cert-manager
      leaseNamespace: penstock-system
