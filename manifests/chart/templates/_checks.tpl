{{/* These are the binary's checks that a JSON Schema cannot make. Without them the fault would show as a crashing pod. */}}
{{- define "penstock.checkConfig" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" }}
{{- range list "affinity.waitTimeout" "repair.rolloutDeadline" "repair.backoff" "repair.eventRenewal" "repair.leaseDuration" "watch.timeout" }}
{{- $path := splitList "." . }}
{{- $text := dig (first $path) (last $path) "" $.Values.config | default "1s" }}
{{- $end := mustDateModify $text $start }}
{{- if or ($end.Before (mustDateModify "1s" $start)) ($end.After (mustDateModify "24h" $start)) }}
{{- fail (printf "config.%s: %s is not a duration from 1s to 24h" . $text) }}
{{- end }}
{{- end }}
{{- $seen := list }}
{{- range dig "affinity" "preferred" list .Values.config }}
{{- if has .name $seen }}
{{- fail (printf "config.affinity.preferred: %s is listed twice" .name) }}
{{- end }}
{{- $seen = append $seen .name }}
{{- end }}
{{- end }}
