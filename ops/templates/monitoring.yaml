{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "ripen.name" . }}
  labels: {{ merge (include "ripen.labels" (dict "root" .) | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "ripen.selector" (dict "root" .) | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      # Ripen's label `service` names one of yours, and would be overwritten with the name of the scraped one.
      honorLabels: true
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {{ required "serviceMonitor needs httpMetricsToken, as in { name: ripen, key: metrics-token }." .Values.httpMetricsToken | toJson }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "ripen.name" . }}
  labels: {{ merge (include "ripen.labels" (dict "root" .) | fromYaml) .Values.prometheusRule.labels | toJson }}
spec:
  {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
