{{- if and (include "penstock.givesPriority" .) (eq (dig "priority" "className" "penstock-cache" .Values.config) "penstock-cache") -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: penstock-cache
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
description: The masters and workers of Fluid's caches. No job preempts them, and they preempt no job.
# This is the highest that a class which is not the system's may have.
value: 1000000000
preemptionPolicy: Never
{{- end }}
