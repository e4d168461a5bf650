apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "penstock.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "penstock.config" . | nindent 4 }}
  {{- with .Values.fluidProfile }}
  plugins.profile: {{ toJson . }}
  {{- end }}
