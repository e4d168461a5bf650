# A cache master with no resources, as Fluid's sync leaves it.
apiVersion: workload.fluid.io/v1alpha1
kind: AdvancedStatefulSet
metadata:
  name: demo-master
  namespace: ml
  labels: &labels
    cacheruntime.fluid.io/name: demo
    cacheruntime.fluid.io/component-name: demo-master
spec:
  replicas: 1
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: master
          image: example.com/cache:1
