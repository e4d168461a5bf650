# What the other examples refer to, as `kubectl get` would show it.
# First a dataset that Alluxio caches. Its memory tier is as large as its worker's limit.
apiVersion: data.fluid.io/v1alpha1
kind: AlluxioRuntime
metadata: {name: corpus, namespace: ml}
spec:
  tieredstore:
    levels: [{mediumtype: MEM, path: /dev/shm, quota: 8Gi}]
  worker:
    resources:
      limits: {memory: 8Gi}
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: corpus, namespace: ml}
spec:
  mounts:
    - {name: text, mountPoint: "s3://example/text"}
status:
  phase: Bound
  conditions: []
  runtimes:
    - {name: corpus, namespace: ml, type: alluxio}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: corpus
  namespace: ml
  labels:
    fluid.io/s-ml-corpus: "true"
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: fluid
  resources:
    requests: {storage: 100Gi}
---
# No worker really runs on this node, so the loop is told to leave its labels alone.
apiVersion: v1
kind: Node
metadata:
  name: cache-node
  labels:
    topology.kubernetes.io/zone: zone-a
    pool: h100
    fluid.io/s-ml-corpus: "true"
    fluid.io/s-ml-demo: "true"
    penstock.dev/ignore: "true"
status:
  allocatable: {cpu: "64", memory: 256Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: plain-node
  labels:
    topology.kubernetes.io/zone: zone-b
    pool: a100
status:
  allocatable: {cpu: "64", memory: 256Gi, pods: "110"}
---
# Then a dataset that a CacheRuntime caches, and a Spark driver.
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
# And a Kueue queue with a flavor for each pool of nodes.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
spec: {nodeLabels: {pool: a100}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec: {nodeLabels: {pool: h100}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: shared}
spec:
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - {name: a100, resources: [{name: cpu, nominalQuota: 64}]}
        - {name: h100, resources: [{name: cpu, nominalQuota: 64}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: ml}
spec: {clusterQueue: shared}
