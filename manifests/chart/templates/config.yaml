apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "penstock.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "penstock.config" . | nindent 4 }}
  {{- with .Values.fluidProfile }}
  {{- if not (regexMatch "plugins(Profile)?\"?\\s*:" .) }}
  {{- fail "fluidProfile must be the text of a profile, not its path: use --set-file" }}
  {{- end }}
  plugins.profile: {{ toJson . }}
  {{- end }}
