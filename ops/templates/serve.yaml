{{- $secrets := include "ripen.databases" (dict "root" . "namespaces" .Values.namespaces) | fromJson }}
{{- $_ := set $secrets "RIPEN_HTTP_TOKEN" .Values.httpToken }}
{{- $command := prepend (include "ripen.namespaces" . | fromJsonArray) "serve" }}
{{- with .Values.httpReadToken }}{{ $_ := set $secrets "RIPEN_HTTP_READ_TOKEN" . }}{{ end }}
{{- with .Values.httpMetricsToken }}{{ $_ := set $secrets "RIPEN_HTTP_METRICS_TOKEN" . }}{{ end }}
{{- $series := include "ripen.series" (dict "root" . "component" "serve") }}
{{- $overdue := printf "max(ripen_stage_overdue_seconds{%s,role!=\"catalog\"})" $series }}
{{- include "ripen.workload" (dict "root" . "component" "serve" "command" $command "secrets" $secrets "settings" .Values.serve "overdue" $overdue) }}
