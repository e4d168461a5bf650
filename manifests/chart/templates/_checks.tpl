{{/* These are the binary's checks that a JSON Schema cannot make. Without them the fault would show as a crashing pod. */}}
{{- define "penstock.checkConfig" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" }}
{{- range list "affinity.waitTimeout" "affinity.patience" "repair.rolloutDeadline" "repair.backoff" "repair.eventRenewal" "repair.resyncPeriod" "repair.leaseDuration" "watch.timeout" }}
{{- $path := splitList "." . }}
{{- $text := dig (first $path) (last $path) "" $.Values.config | default "1s" }}
{{- $end := mustDateModify $text $start }}
{{- $least := eq . "affinity.patience" | ternary "0s" "1s" }}
{{- if or ($end.Before (mustDateModify $least $start)) ($end.After (mustDateModify "24h" $start)) }}
{{- fail (printf "config.%s: %s is not a duration from %s to 24h" . $text $least) }}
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
