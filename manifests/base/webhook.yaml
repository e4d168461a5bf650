# Generated from manifests/chart by manifests/render. Edit the chart, or patch this with kustomize.
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: penstock
  labels:
    app.kubernetes.io/name: penstock
  annotations:
    cert-manager.io/inject-ca-from: penstock-system/penstock
webhooks:
  - name: cache-workloads.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    matchConditions:
      - name: cache-workloads
        expression: >-
          (request.operation == 'CREATE' ||
          !has(object.metadata.deletionTimestamp) && object.?spec.?template != oldObject.?spec.?template &&
          object.metadata.?labels[?'penstock.dev/ignore'].orValue('') != 'true') &&
          object.metadata.?annotations[?'penstock.dev/ignore'].orValue('') != 'true'
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: cacheruntime.fluid.io/name, operator: Exists}
        - {key: cacheruntime.fluid.io/component-name, operator: Exists}
    rules:
      - apiGroups: [workload.fluid.io]
        apiVersions: [v1alpha1]
        resources: [advancedstatefulsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets, deployments, daemonsets]
        operations: [CREATE, UPDATE]
  - name: cache-pods.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: cacheruntime.fluid.io/name, operator: Exists}
        - {key: cacheruntime.fluid.io/component-name, operator: Exists}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: engine-pods.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: release, operator: Exists}
        - key: role
          operator: In
          values:
            - alluxio-master
            - alluxio-worker
            - alluxio-fuse
            - goosefs-master
            - goosefs-worker
            - goosefs-fuse
            - jindofs-master
            - jindofs-worker
            - jindofs-fuse
            - juicefs-master
            - juicefs-worker
            - juicefs-fuse
            - efc-master
            - efc-worker
            - efc-fuse
            - vineyard-master
            - vineyard-worker
            - vineyard-fuse
            - thin-master
            - thin-worker
            - thin-fuse
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: edits.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    matchConditions:
      - name: edits
        expression: >-
          (request.operation == 'CREATE' || object.?spec != oldObject.?spec || object.?topology != oldObject.?topology)
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
    rules:
      - apiGroups: [data.fluid.io]
        apiVersions: [v1alpha1]
        resources:
          - dataloads
          - alluxioruntimes
          - goosefsruntimes
          - jindoruntimes
          - juicefsruntimes
          - thinruntimes
          - efcruntimes
          - vineyardruntimes
          - cacheruntimes
          - cacheruntimeclasses
        operations: [CREATE, UPDATE]
  - name: required-datasets.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    matchConditions:
      - name: required-datasets
        expression: >-
          object.metadata.?labels.orValue({}).exists(key, key.startsWith('fluid.io/dataset.') &&
          key.endsWith('.sched') && object.metadata.labels[key] == 'required') &&
          !(object.metadata.?annotations[?'internal.yunikorn.apache.org/placeholder']
          .or(object.metadata.?annotations[?'yunikorn.apache.org/placeholder'])
          .or(object.metadata.?labels[?'placeholder'])
          .orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']) &&
          object.metadata.?annotations[?'penstock.dev/ignore'].orValue('') != 'true'
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: penstock.dev/inject, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: serverless.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: fuse.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: preferred-datasets.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: penstock.dev/inject, operator: In, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: serverless.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: fuse.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: required-datasets-namespace.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
        - {key: penstock.dev/inject, operator: In, values: ["true"]}
    matchConditions:
      - name: required-datasets-namespace
        expression: >-
          object.metadata.?labels.orValue({}).exists(key, key.startsWith('fluid.io/dataset.') &&
          key.endsWith('.sched') && object.metadata.labels[key] == 'required') &&
          !(object.metadata.?annotations[?'internal.yunikorn.apache.org/placeholder']
          .or(object.metadata.?annotations[?'yunikorn.apache.org/placeholder'])
          .or(object.metadata.?labels[?'placeholder'])
          .orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']) &&
          object.metadata.?annotations[?'penstock.dev/ignore'].orValue('') != 'true'
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: penstock.dev/inject, operator: DoesNotExist}
        - {key: fluid.io/managed-by, operator: DoesNotExist}
        - {key: cacheruntime.fluid.io/name, operator: DoesNotExist}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: serverless.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: fuse.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: preferred-datasets-namespace.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
        - {key: penstock.dev/inject, operator: In, values: ["true"]}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: penstock.dev/inject, operator: DoesNotExist}
        - {key: fluid.io/managed-by, operator: DoesNotExist}
        - {key: cacheruntime.fluid.io/name, operator: DoesNotExist}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        - {key: done.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: serverless.fluid.io/inject, operator: NotIn, values: ["true"]}
        - {key: fuse.sidecar.fluid.io/inject, operator: NotIn, values: ["true"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: templates.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
        - {key: penstock.dev/inject, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: templates
        expression: >-
          (request.operation == 'CREATE' || request.dryRun ||
          ['template', 'jobTemplate', 'replicatedJobs'].exists(key, object.spec[?key] != oldObject.spec[?key])) &&
          (has(object.spec.replicatedJobs) ? object.spec.replicatedJobs.map(job, job.template) :
          [object.spec.?jobTemplate.orValue(object)]).exists(owner,
          owner.?spec.?template.?spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim)) ||
          owner.?spec.?template.?metadata.?labels.orValue({}).exists(key,
          key in ['penstock.dev/inject', 'fuse.serverful.fluid.io/inject']))
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: fluid.io/managed-by, operator: DoesNotExist}
        - {key: cacheruntime.fluid.io/name, operator: DoesNotExist}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], resources: [jobsets], operations: [CREATE, UPDATE]}
  - name: templates-namespace.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
        - {key: penstock.dev/inject, operator: In, values: ["true"]}
    matchConditions:
      - name: templates-namespace
        expression: >-
          (request.operation == 'CREATE' || request.dryRun ||
          ['template', 'jobTemplate', 'replicatedJobs'].exists(key, object.spec[?key] != oldObject.spec[?key]))
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: fluid.io/managed-by, operator: DoesNotExist}
        - {key: cacheruntime.fluid.io/name, operator: DoesNotExist}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], resources: [jobsets], operations: [CREATE, UPDATE]}
  - name: kueue-workloads.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    matchConditions:
      - name: kueue-workloads
        expression: >-
          (request.operation == 'CREATE' || object.spec != oldObject.spec)
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
    rules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta1, v1beta2], resources: [workloads], operations: [CREATE, UPDATE]}
  - name: placeholders.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    matchConditions:
      - name: placeholders
        expression: >-
          object.metadata.?annotations[?'internal.yunikorn.apache.org/placeholder']
          .or(object.metadata.?annotations[?'yunikorn.apache.org/placeholder'])
          .or(object.metadata.?labels[?'placeholder'])
          .orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: yunikorn.apache.org/app-id, operator: Exists}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: placeholders-legacy-label.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    matchConditions:
      - name: placeholders-legacy-label
        expression: >-
          object.metadata.?annotations[?'internal.yunikorn.apache.org/placeholder']
          .or(object.metadata.?annotations[?'yunikorn.apache.org/placeholder'])
          .or(object.metadata.?labels[?'placeholder'])
          .orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: yunikorn.apache.org/app-id, operator: DoesNotExist}
        - {key: applicationId, operator: Exists}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: owner-pod.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: penstock, namespace: penstock-system, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["penstock-system","kube-system","cert-manager"]}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
        - {key: penstock.dev/owner-pod, operator: Exists}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, configmaps, secrets, services, persistentvolumeclaims]
        operations: [CREATE]
