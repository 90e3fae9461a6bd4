{{- range $name, $entry := .Values.webhooks }}
{{- $settings := mergeOverwrite (deepCopy $.Values.workerDefaults) $entry }}
{{- $group := default $name $entry.group }}
{{- if and (or $.Values.namespaces $entry.namespace) (not (has $entry.namespace $.Values.namespaces)) }}
{{- fail (printf "webhooks.%s.namespace must be one of namespaces." $name) }}
{{- end }}
{{- $secrets := include "ripen.databases" (dict "root" $ "namespaces" (list $entry.namespace)) | fromJson }}
{{- with $entry.secret }}{{ $_ := set $secrets "RIPEN_WEBHOOK_SECRET" . }}{{ end }}
{{- /* `serve` reports every group's lag. A paused group is overdue on purpose. */}}
{{- $installation := empty $entry.namespace | ternary "" (printf ",installation=%q" $entry.namespace) }}
{{- $series := printf "{%s%s,group=%q}" (include "ripen.series" (dict "root" $ "component" "serve")) $installation $group }}
{{- $overdue := printf "(max(ripen_group_unread_overdue_seconds%[1]s) + max(ripen_group_pending_overdue_seconds%[1]s)) * (1 - max(ripen_group_paused%[1]s))" $series }}
{{- $command := list "consume" "--group" $group "--webhook" $entry.url }}
{{- with $entry.namespace }}{{ $command = concat $command (list "--namespace" .) }}{{ end }}
{{- include "ripen.workload" (dict "root" $ "component" (printf "webhook-%s" $name) "command" $command "secrets" $secrets "settings" $settings "overdue" $overdue) }}
{{- end }}
