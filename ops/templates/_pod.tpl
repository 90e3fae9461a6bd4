{{/* Short enough that the longest name made from it, a delay line's, has at most 63 characters. */}}
{{- define "ripen.name" -}}
{{- contains "ripen" .Release.Name | ternary .Release.Name (printf "%s-ripen" .Release.Name) | trunc 31 | trimSuffix "-" -}}
{{- end }}

{{- define "ripen.selector" -}}
app.kubernetes.io/name: ripen
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "ripen.labels" -}}
{{ include "ripen.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/*
The template of every pod. It takes `root`, `component`, `args`, `resources`, the `secrets` that this process needs
by their variables' names, and `isJob`.
*/}}
{{- define "ripen.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "ripen.labels" . | nindent 4 }}
    {{- with $values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations: {{ toJson $values.podAnnotations }}
spec:
  {{- with $values.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  automountServiceAccountToken: false
  # Kubernetes would otherwise set variables that begin with RIPEN_ for each of the chart's services.
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ $values.terminationGracePeriodSeconds }}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  securityContext: {{ merge (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (default dict $values.podSecurityContext) | toJson }}
  {{- if .isJob }}
  restartPolicy: Never
  {{- else }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "ripen.selector" . | nindent 10 }}
  {{- end }}
  containers:
    - name: ripen
      image: "{{ required "Set image.repository to an image built from Ripen's Dockerfile." $values.image.repository }}:{{ default .root.Chart.AppVersion $values.image.tag }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ toStrings .args | toJson }}
      env:
        - name: KAFKA_BROKERS
          value: {{ required "Set brokers, as in kafka-1:9092,kafka-2:9092." $values.brokers | quote }}
        {{- range $name, $value := $values.env }}
        {{- if regexMatch "DATABASE_URL$|_(PASSWORD|SECRET|SECRET_ACCESS_KEY|TOKEN)$" $name }}
        {{- fail (printf "env.%s would put a secret in the release. Name a Secret in databaseUrl, httpToken or secretEnv." $name) }}
        {{- end }}
        - name: {{ quote $name }}
          value: {{ quote $value }}
        {{- end }}
        {{- range $name, $key := merge (deepCopy .secrets) $values.secretEnv }}
        - name: {{ quote $name }}
          valueFrom:
            secretKeyRef: {{ toJson $key }}
        {{- end }}
      resources: {{ toJson .resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      {{- if not .isJob }}
      ports:
        - name: http
          containerPort: {{ $values.port }}
      startupProbe:
        httpGet: { path: /healthz, port: http }
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 60
      # This asks no server, so an outage of Kafka or Postgres restarts nothing.
      livenessProbe:
        httpGet: { path: /healthz, port: http }
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: { path: /readyz, port: http }
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
  {{- with $values.secretFiles }}
      volumeMounts:
        {{- range $index, $name := . }}
        - { name: secret-{{ $index }}, mountPath: /etc/ripen/{{ $name }}, readOnly: true }
        {{- end }}
  volumes:
    {{- range $index, $name := . }}
    - { name: secret-{{ $index }}, secret: { secretName: {{ quote $name }} } }
    {{- end }}
  {{- end }}
{{- end }}
