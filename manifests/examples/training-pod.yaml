# A pod that mounts the dataset and opts in to cache affinity.
apiVersion: v1
kind: Pod
metadata:
  name: train
  namespace: ml
  labels:
    penstock.dev/inject: "true"
spec:
  containers:
    - name: trainer
      image: example.com/trainer:1
      volumeMounts:
        - {name: images, mountPath: /data}
  volumes:
    - name: images
      persistentVolumeClaim: {claimName: demo}
