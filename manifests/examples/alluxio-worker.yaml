# A worker of the AlluxioRuntime corpus. A full cache would leave its process no memory.
apiVersion: v1
kind: Pod
metadata:
  name: corpus-worker-0
  namespace: ml
  labels:
    fluid.io/managed-by: fluid
    release: corpus
    role: alluxio-worker
spec:
  containers:
    - name: alluxio-worker
      image: example.com/alluxio:1
      envFrom: [{configMapRef: {name: corpus-config}}]
      resources:
        limits: {memory: 8Gi}
