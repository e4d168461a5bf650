{{- $values := .Values.networkPolicy | default dict }}
{{- with $values.apiServerAddresses }}
{{- if $.Values.hostNetwork }}
{{- fail "networkPolicy.apiServerAddresses cannot be used with hostNetwork: a NetworkPolicy does not cover such pods" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "penstock.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "penstock.labels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from:
        {{- range . }}
        - ipBlock: {cidr: "{{ . }}{{ if not (contains "/" .) }}/{{ contains ":" . | ternary 128 32 }}{{ end }}"}
        {{- end }}
    - ports: [{port: admin}]
      {{- with $values.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
