{{/*
A long-running command, with its service, disruption budget and scaler. It takes `root`, `component`, `command`,
`secrets`, its `settings` from the values, and `overdue`: a Prometheus query for the seconds that it is behind.
*/}}
{{- define "ripen.workload" -}}
{{- $values := .root.Values -}}
{{- $name := printf "%s-%s" (include "ripen.name" .root) .component -}}
{{- $args := concat .command (list "--host" "0.0.0.0" "--port" $values.port) .settings.args -}}
{{- $scaling := .settings.autoscaling }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "ripen.labels" . | nindent 4 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ .settings.replicas }}
  {{- end }}
  # The set-up job has stalled any pod that is older than the schema, so all of their successors start at once. The old
  # ones stay until then, since their API still takes commands.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 100% }
  selector:
    matchLabels: {{- include "ripen.selector" . | nindent 6 }}
  template:
    {{- include "ripen.pod" (dict "root" .root "component" .component "args" $args "resources" .settings.resources "secrets" .secrets) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "ripen.labels" . | nindent 4 }}
spec:
  selector: {{- include "ripen.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ $values.port }}, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "ripen.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "ripen.selector" . | nindent 6 }}
{{- if $scaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "ripen.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  minReplicaCount: {{ .settings.replicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # The prefix of KEDA's own name for it could take that past 63 characters.
      name: {{ $name }}
      # Each change of size is a rebalance.
      behavior:
        scaleUp:
          policies:
            - { type: Pods, value: 2, periodSeconds: 60 }
        scaleDown:
          stabilizationWindowSeconds: 600
  triggers:
    - type: prometheus
      # Time overdue is not a total that replicas divide among them.
      metricType: Value
      metadata:
        serverAddress: {{ required "Autoscaling needs prometheusUrl." $values.prometheusUrl | quote }}
        query: {{ quote .overdue }}
        threshold: {{ quote $scaling.overdueSeconds }}
{{- end }}
{{- end }}

{{/* Prometheus's label matchers for the series that one component's pods report. */}}
{{- define "ripen.series" -}}
namespace={{ quote .root.Release.Namespace }},service="{{ include "ripen.name" .root }}-{{ .component }}"
{{- end }}
