# What the other examples refer to, as `kubectl get` would show it: a cached dataset and a Spark driver.
apiVersion: data.fluid.io/v1alpha1
kind: CacheRuntimeClass
metadata:
  name: example
fileSystemType: examplefs
topology:
  master:
    template:
      spec:
        containers:
          - name: master
            image: example.com/cache:1
            resources:
              limits: {memory: 2Gi}
  worker:
    template:
      spec:
        containers:
          - name: worker
            image: example.com/cache:1
            resources:
              limits: {memory: 2Gi}
---
apiVersion: data.fluid.io/v1alpha1
kind: CacheRuntime
metadata:
  name: demo
  namespace: ml
  uid: 00000000-0000-4000-8000-000000000001
spec:
  runtimeClassName: example
  worker:
    resources:
      limits: {memory: 4Gi}
    tieredStore:
      levels:
        - processMemory: {quota: 8Gi}
status:
  cacheAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata:
  name: demo
  namespace: ml
spec:
  mounts:
    - {name: images, mountPoint: "s3://example/images"}
status:
  phase: Bound
  conditions: []
  runtimes:
    - {name: demo, namespace: ml, type: cache}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: demo
  namespace: ml
  labels:
    fluid.io/s-ml-demo: "true"
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: fluid
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-driver
  namespace: ml
  uid: 00000000-0000-4000-8000-000000000002
  labels:
    spark-app-selector: etl
    spark-role: driver
spec:
  schedulerName: yunikorn
  containers:
    - {name: driver, image: "example.com/spark:4"}
---
# A runtime of a kind that Fluid has released. Its memory tier is as large as its worker's limit.
apiVersion: data.fluid.io/v1alpha1
kind: AlluxioRuntime
metadata: {name: corpus, namespace: ml}
spec:
  tieredstore:
    levels: [{mediumtype: MEM, path: /dev/shm, quota: 8Gi}]
  worker:
    resources:
      limits: {memory: 8Gi}
