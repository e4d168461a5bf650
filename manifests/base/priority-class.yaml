# Generated from manifests/chart by manifests/render. Edit the chart, or patch this with kustomize.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: penstock-cache
  labels:
    app.kubernetes.io/name: penstock
description: The masters and workers of Fluid's caches. No job preempts them, and they preempt no job.
# This is the highest that a class which is not the system's may have.
value: 1000000000
preemptionPolicy: Never
