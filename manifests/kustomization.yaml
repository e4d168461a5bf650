apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../certs
  - base/rbac.yaml
  - base/config.yaml
  - base/deployment.yaml
  - base/webhook.yaml
