{{- if .Values.setup.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "ripen.name" . }}-setup
  labels: {{- include "ripen.labels" (dict "root" . "component" "setup") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # The last run stays, since its log has setup's warnings.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 3
  template:
    {{- $secrets := include "ripen.databases" (dict "root" . "namespaces" .Values.namespaces) | fromJson }}
    {{- $args := concat (list "setup") (include "ripen.namespaces" . | fromJsonArray) .Values.setup.args }}
    {{- include "ripen.pod" (dict "root" . "component" "setup" "args" $args "resources" .Values.setup.resources "secrets" $secrets "isJob" true) | nindent 4 }}
{{- end }}
