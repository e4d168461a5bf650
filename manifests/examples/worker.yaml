# A cache worker whose limit has no room for its 8Gi tmpfs, as Fluid's sync leaves it.
apiVersion: workload.fluid.io/v1alpha1
kind: AdvancedStatefulSet
metadata:
  name: demo-worker
  namespace: ml
  labels: &labels
    cacheruntime.fluid.io/name: demo
    cacheruntime.fluid.io/component-name: demo-worker
spec:
  replicas: 1
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: worker
          image: example.com/cache:1
          resources:
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: tiered-store-level-0-memory, mountPath: /dev/shm}
      volumes:
        - name: tiered-store-level-0-memory
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
