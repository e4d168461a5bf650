{{- define "penstock.webhook" }}
{{- $root := .root }}
{{- $values := $root.Values }}
  - name: {{ .name }}.penstock.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    {{- /* Report mode denies nothing, so its outages must not either. */}}
    failurePolicy: {{ eq (dig "mode" "" $values.config) "report" | ternary "Ignore" (get $values.webhook.failurePolicy .policy) }}
    timeoutSeconds: {{ $values.webhook.timeoutSeconds }}
    clientConfig:
      service: {name: penstock, namespace: {{ $root.Release.Namespace }}, path: /mutate}
      {{- with $values.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "penstock.notIntercepted" $root }}}
        {{- with dig "watch" "namespaces" list $values.config }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
    matchConditions:
      - name: not-ignored
        expression: >-
          object.metadata.?labels[?'penstock.dev/ignore'].orValue('') != 'true' &&
          object.metadata.?annotations[?'penstock.dev/ignore'].orValue('') != 'true'
{{- end }}

{{- define "penstock.podCreation" }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- end }}

{{- define "penstock.components" }}
    objectSelector:
      matchExpressions:
        - {key: cacheruntime.fluid.io/name, operator: Exists}
        - {key: cacheruntime.fluid.io/component-name, operator: Exists}
{{- end }}

{{- $config := .Values.config }}
{{- $sizes := or (dig "resources" "enabled" true $config) (dig "quota" "enabled" true $config) }}
{{- $owners := dig "owners" "enabled" true $config -}}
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
{{- include "penstock.webhook" (dict "root" . "name" "cache-workloads" "policy" ($sizes | ternary "guarded" "other")) }}
      # So that scaling, finalizers and deletion all work while penstock is down.
      - name: template-changes
        expression: >-
          request.operation == 'CREATE' ||
          !has(object.metadata.deletionTimestamp) && object.?spec.?template != oldObject.?spec.?template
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
{{- if $sizes }}
{{- include "penstock.webhook" (dict "root" . "name" "cache-pods" "policy" "other") }}
{{- include "penstock.components" . }}
{{- include "penstock.podCreation" . }}
{{- end }}
{{- if dig "affinity" "enabled" true $config }}
{{- /* A selector cannot say "or", so each opt-in label has its own pair of webhooks. */}}
{{- range $fluid := dig "affinity" "fluidLabel" true $config | ternary (list false true) (list false) }}
{{- range $required := list true false }}
{{- $name := printf "%s-datasets%s" ($required | ternary "required" "preferred") ($fluid | ternary "-fluid-label" "") }}
{{- include "penstock.webhook" (dict "root" $ "name" $name "policy" ($required | ternary "guarded" "other")) }}
      - name: {{ $required | ternary "requires-a-dataset" "requires-no-dataset" }}
        expression: >-
          {{ $required | ternary "" "!" }}object.metadata.labels.exists(key, key.startsWith('fluid.io/dataset.') &&
          key.endsWith('.sched') && object.metadata.labels[key] == 'required')
    objectSelector:
      matchExpressions:
        {{- if $fluid }}
        - {key: fuse.serverful.fluid.io/inject, operator: In, values: ["true"]}
        {{- end }}
        - {key: penstock.dev/inject, operator: {{ $fluid | ternary "NotIn" "In" }}, values: ["true"]}
        - {key: fluid.io/enable-injection, operator: NotIn, values: ["false"]}
        {{- range list "done.sidecar" "serverless" "fuse.sidecar" }}
        - {key: {{ . }}.fluid.io/inject, operator: NotIn, values: ["true"]}
        {{- end }}
{{- include "penstock.podCreation" . }}
{{- end }}
{{- end }}
{{- end }}
{{- if $owners }}
{{- include "penstock.webhook" (dict "root" . "name" "placeholders" "policy" "other") }}
      # The marker is usually an annotation, which no selector can see.
      - name: is-a-placeholder
        expression: >-
          object.metadata.?annotations[?'internal.yunikorn.apache.org/placeholder']
          .or(object.metadata.?annotations[?'yunikorn.apache.org/placeholder'])
          .or(object.metadata.?labels[?'placeholder'])
          .orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']
{{- include "penstock.podCreation" . }}
{{- include "penstock.webhook" (dict "root" . "name" "owner-pod" "policy" "other") }}
    objectSelector:
      matchExpressions:
        - {key: penstock.dev/owner-pod, operator: Exists}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, configmaps, secrets, services, persistentvolumeclaims]
        operations: [CREATE]
{{- end }}
