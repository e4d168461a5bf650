# The Workload that Kueue makes for a Job whose pods require the cache of the dataset corpus.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: job-pretrain
  namespace: ml
spec:
  queueName: gpus
  podSets:
    - name: main
      count: 4
      template:
        metadata:
          labels:
            penstock.dev/inject: "true"
            fluid.io/dataset.corpus.sched: required
        spec:
          containers:
            - {name: trainer, image: "example.com/trainer:1", resources: {requests: {cpu: 4}}}
          volumes:
            - name: corpus
              persistentVolumeClaim: {claimName: corpus}
