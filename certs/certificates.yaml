# Generated from manifests/chart by manifests/render. Edit the chart, or patch this with kustomize.
---
# A self-signed serving certificate would change the trust root at each renewal, before the pods
# have the new pair. This CA keeps its key, so the root outlives them all.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: penstock-ca
  namespace: penstock-system
spec:
  isCA: true
  commonName: penstock-ca
  secretName: penstock-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: penstock-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: penstock
  namespace: penstock-system
spec:
  dnsNames: [penstock.penstock-system.svc]
  secretName: penstock-tls
  duration: 2160h
  renewBefore: 720h
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: penstock-ca}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: penstock-root
  namespace: penstock-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: penstock-ca
  namespace: penstock-system
spec:
  ca: {secretName: penstock-ca}
