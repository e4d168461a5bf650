{{- /*
The API server checks selectors at no cost, and each matchCondition at a cost that a pod's creation feels.
So a webhook has conditions only if it fails closed, or if no label can tell its objects from others.
*/}}

{{- define "penstock.webhook" }}
{{- $values := .root.Values }}
{{- /* Report mode denies nothing, so its outages must not either. */}}
{{- $policy := get $values.webhook.failurePolicy (.policy | default "") | default "Ignore" }}
{{- $policy = eq (dig "mode" "" $values.config) "report" | ternary "Ignore" $policy }}
{{- $conditions := .conditions | default list }}
{{- if eq $policy "Fail" }}
{{- $conditions = append $conditions "object.metadata.?annotations[?'penstock.dev/ignore'].orValue('') != 'true'" }}
{{- end }}
  - name: {{ .name }}.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: {{ $policy }}
    timeoutSeconds: {{ $values.webhook.timeoutSeconds }}
    clientConfig:
      service: {name: penstock, namespace: {{ .root.Release.Namespace }}, path: /mutate}
      {{- with $values.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "penstock.notIntercepted" .root }}}
        {{- with dig "watch" "namespaces" list $values.config }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- with .namespaceOptIn }}
        - {key: penstock.dev/inject, operator: {{ . }}, values: ["true"]}
        {{- end }}
    {{- with $conditions }}
    matchConditions:
      - name: {{ $.name }}
        expression: >-
          {{- join " &&\n" . | nindent 10 }}
    {{- end }}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/ignore, operator: NotIn, values: ["true"]}
{{- end }}

{{- define "penstock.podCreation" }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- end }}

{{- define "penstock.components" }}
        - {key: cacheruntime.fluid.io/name, operator: Exists}
        - {key: cacheruntime.fluid.io/component-name, operator: Exists}
{{- end }}

{{- define "penstock.notFluids" }}
        - {key: fluid.io/managed-by, operator: DoesNotExist}
        - {key: cacheruntime.fluid.io/name, operator: DoesNotExist}
{{- end }}

{{- define "penstock.changesPodTemplates" -}}
(request.operation == 'CREATE' || request.dryRun ||
['template', 'jobTemplate', 'replicatedJobs'].exists(key, object.spec[?key] != oldObject.spec[?key]))
{{- end }}

{{- define "penstock.templatesUseData" -}}
(has(object.spec.replicatedJobs) ? object.spec.replicatedJobs.map(job, job.template) :
[object.spec.?jobTemplate.orValue(object)]).exists(owner,
owner.?spec.?template.?spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim)) ||
owner.?spec.?template.?metadata.?labels.orValue({}).exists(key,
key in ['penstock.dev/inject', 'fuse.serverful.fluid.io/inject']))
{{- end }}

{{- define "penstock.isPlaceholder" -}}
object.metadata.?annotations[?'internal.yunikorn.apache.org/placeholder']
.or(object.metadata.?annotations[?'yunikorn.apache.org/placeholder'])
.or(object.metadata.?labels[?'placeholder'])
.orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']
{{- end }}

{{- define "penstock.requiresDataset" -}}
object.metadata.?labels.orValue({}).exists(key, key.startsWith('fluid.io/dataset.') &&
key.endsWith('.sched') && object.metadata.labels[key] == 'required')
{{- end }}

{{- /* Without this, scaling, finalizers and deletion would all fail while penstock is down. */}}
{{- define "penstock.changesTemplate" -}}
(request.operation == 'CREATE' ||
!has(object.metadata.deletionTimestamp) && object.?spec.?template != oldObject.?spec.?template &&
object.metadata.?labels[?'penstock.dev/ignore'].orValue('') != 'true')
{{- end }}

{{- $config := .Values.config }}
{{- $sizes := include "penstock.sizesCaches" . }}
{{- $owners := dig "owners" "enabled" true $config }}
{{- $affinity := dig "affinity" "enabled" true $config }}
{{- $placeholder := include "penstock.isPlaceholder" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: penstock
  labels:
    {{- include "penstock.labels" . | nindent 4 }}
  {{- $annotations := deepCopy .Values.webhook.annotations }}
  {{- if not .Values.tls.existingSecret }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/penstock" .Release.Namespace) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
{{- if or $sizes $owners }}
{{- $policy := empty $sizes | ternary "other" "guarded" }}
{{- $conditions := list (include "penstock.changesTemplate" .) }}
{{- include "penstock.webhook" (dict "root" . "name" "cache-workloads" "policy" $policy "conditions" $conditions) }}
{{- include "penstock.components" . }}
    rules:
      - apiGroups: [workload.fluid.io]
        apiVersions: [v1alpha1]
        resources: [advancedstatefulsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets, deployments, daemonsets]
        operations: [CREATE, UPDATE]
{{- end }}
{{- if or $sizes (include "penstock.protectsPods" .) }}
{{- include "penstock.webhook" (dict "root" . "name" "cache-pods" "policy" "other") }}
{{- include "penstock.components" . }}
{{- include "penstock.podCreation" . }}
{{- end }}
{{- if include "penstock.protectsPods" . }}
{{- include "penstock.webhook" (dict "root" . "name" "engine-pods") }}
        - {key: release, operator: Exists}
        - key: role
          operator: In
          values:
            {{- range list "alluxio" "goosefs" "jindofs" "juicefs" "efc" "vineyard" "thin" }}
            - {{ . }}-master
            - {{ . }}-worker
            - {{ . }}-fuse
            {{- end }}
{{- include "penstock.podCreation" . }}
{{- end }}
{{- if ne (dig "edits" "mode" "deny" $config | default "off") "off" }}
{{- /* Fluid's controllers write these objects often, for their finalizers and labels. */}}
{{- $conditions := list "(request.operation == 'CREATE' || object.?spec != oldObject.?spec || object.?topology != oldObject.?topology)" }}
{{- include "penstock.webhook" (dict "root" . "name" "edits" "conditions" $conditions) }}
    rules:
      - apiGroups: [data.fluid.io]
        apiVersions: [v1alpha1]
        resources:
          - dataloads
          {{- include "penstock.runtimeResources" . | nindent 10 }}
        operations: [CREATE, UPDATE]
{{- end }}
{{- if $affinity }}
{{- /* One refused placeholder ends its whole gang's reservation, so those never fail closed. */}}
{{- $guarded := list (include "penstock.requiresDataset" .) (printf "!(%s)" $placeholder) }}
{{- $fluidLabel := include "penstock.takesFluidsLabel" . | empty | not }}
{{- /* A selector cannot say "or", so each way of opting in has its own pair of webhooks. */}}
{{- range $way := $fluidLabel | ternary (list "" "-fluid-label" "-namespace") (list "" "-namespace") }}
{{- range $required := list true false }}
{{- $name := printf "%s-datasets%s" ($required | ternary "required" "preferred") $way }}
{{- $conditions := $required | ternary $guarded list }}
{{- if and (not $required) (eq $.Values.webhook.failurePolicy.other "Fail") (ne $.Values.webhook.failurePolicy.guarded "Fail") }}
{{- $conditions = list (printf "!%s" (include "penstock.requiresDataset" .)) }}
{{- end }}
{{- $hook := dict "root" $ "name" $name "policy" ($required | ternary "guarded" "other") "conditions" $conditions }}
{{- include "penstock.webhook" (set $hook "namespaceOptIn" (eq $way "-namespace" | ternary "In" "")) }}
        {{- if eq $way "" }}
        - {key: penstock.dev/inject, operator: In, values: ["true"]}
        {{- else if eq $way "-fluid-label" }}
        - {key: fuse.serverful.fluid.io/inject, operator: In, values: ["true"]}
        - {key: penstock.dev/inject, operator: NotIn, values: ["true"]}
        {{- else }}
        - {key: penstock.dev/inject, operator: DoesNotExist}
        {{- if $fluidLabel }}
        - {key: fuse.serverful.fluid.io/inject, operator: NotIn, values: ["true"]}
        {{- end }}
        {{- include "penstock.notFluids" . }}
        {{- end }}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        {{- range list "done.sidecar" "serverless" "fuse.sidecar" }}
        - {key: {{ . }}.fluid.io/inject, operator: NotIn, values: ["true"]}
        {{- end }}
{{- include "penstock.podCreation" . }}
{{- end }}
{{- end }}
{{- range $optIn := list "NotIn" "In" }}
{{- $name := eq $optIn "In" | ternary "templates-namespace" "templates" }}
{{- $conditions := list (include "penstock.changesPodTemplates" .) }}
{{- if eq $optIn "NotIn" }}
{{- $conditions = append $conditions (include "penstock.templatesUseData" .) }}
{{- end }}
{{- include "penstock.webhook" (dict "root" $ "name" $name "conditions" $conditions "namespaceOptIn" $optIn) }}
{{- include "penstock.notFluids" . }}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], resources: [jobsets], operations: [CREATE, UPDATE]}
{{- end }}
{{- end }}
{{- if or $affinity (include "penstock.givesPriority" .) }}
{{- /* A Workload has none of its pods' labels to select by. Kueue writes its status often, and its spec seldom. */}}
{{- $conditions := list "(request.operation == 'CREATE' || object.spec != oldObject.spec)" }}
{{- include "penstock.webhook" (dict "root" . "name" "kueue-workloads" "conditions" $conditions) }}
    rules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta1, v1beta2], resources: [workloads], operations: [CREATE, UPDATE]}
{{- end }}
{{- if or $owners $affinity }}
{{- /* Every pod of an application has its id, and the marker is usually an annotation, which no selector can see. */}}
{{- $hook := dict "root" . "name" "placeholders" "policy" "other" "conditions" (list $placeholder) }}
{{- include "penstock.webhook" $hook }}
{{- if not .Values.webhook.unlabelledPlaceholders }}
        - {key: yunikorn.apache.org/app-id, operator: Exists}
{{- include "penstock.podCreation" . }}
{{- include "penstock.webhook" (set $hook "name" "placeholders-legacy-label") }}
        - {key: yunikorn.apache.org/app-id, operator: DoesNotExist}
        - {key: applicationId, operator: Exists}
{{- end }}
{{- include "penstock.podCreation" . }}
{{- end }}
{{- if $owners }}
{{- include "penstock.webhook" (dict "root" . "name" "owner-pod" "policy" "other") }}
        - {key: penstock.dev/owner-pod, operator: Exists}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, configmaps, secrets, services, persistentvolumeclaims]
        operations: [CREATE]
{{- end }}
