{{- if not .Values.tls.existingSecret -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: penstock-root
  namespace: {{ .Release.Namespace }}
spec:
  selfSigned: {}
---
# A self-signed serving certificate would change the trust root at each renewal, before the pods
# have the new pair. This CA keeps its key, so the root outlives them all.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: penstock-ca
  namespace: {{ .Release.Namespace }}
spec:
  isCA: true
  commonName: penstock-ca
  secretName: penstock-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: penstock-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: penstock-ca
  namespace: {{ .Release.Namespace }}
spec:
  ca: {secretName: penstock-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: penstock
  namespace: {{ .Release.Namespace }}
spec:
  dnsNames: [penstock.{{ .Release.Namespace }}.svc]
  secretName: penstock-tls
  duration: 2160h
  renewBefore: 720h
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: penstock-ca}
{{- end }}
{{- if and .Values.tls.caBundle (not .Values.tls.existingSecret) }}
{{- fail "tls.caBundle goes with tls.existingSecret; otherwise cert-manager injects the CA" }}
{{- end }}
