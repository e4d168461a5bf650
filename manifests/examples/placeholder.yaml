# A gang placeholder that inherited the job's ConfigMap as its owner, and so would outlive the job.
apiVersion: v1
kind: Pod
metadata:
  name: tg-etl-executors-0
  namespace: ml
  labels:
    yunikorn.apache.org/app-id: etl
  annotations:
    internal.yunikorn.apache.org/placeholder: "true"
  ownerReferences:
    - {apiVersion: v1, kind: ConfigMap, name: etl-config, uid: 00000000-0000-4000-8000-000000000003}
spec:
  schedulerName: yunikorn
  containers:
    - {name: pause, image: "example.com/pause:1"}
