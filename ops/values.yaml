# README.md explains these, and docs/settings.md the variables.

image:
  # Required. Build it from Ripen's Dockerfile.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: host:port,host:port.
brokers: ""

# Secrets are only ever named. Each of these is a key in a Secret that exists before the release does.
databaseUrl: { name: ripen, key: database-url }
# Guards the API, the dashboard and the metrics of `serve`. At least 16 characters.
httpToken: { name: ripen, key: http-token }
# Optional: a token that can only read.
httpReadToken: null
# A token that opens only /metrics, which Prometheus scrapes with. `serviceMonitor` requires it.
httpMetricsToken: null

# Several namespaces for the set-up job and `serve`, as in [billing, orders]. Each webhook then names its `namespace`.
namespaces: []
# For those with a Postgres of their own, as in billing: { name: billing, key: database-url }.
databaseUrls: {}

# Further variables for every process, such as RIPEN_NAMESPACE or RIPEN_KAFKA_SASL.
env: {}
# Those that are secret, as in RIPEN_KAFKA_PASSWORD: { name: kafka, key: password }.
secretEnv: {}
# Secrets to mount at /etc/ripen/<name>, for certificates.
secretFiles: []

# One that exists, such as one with an AWS role. The set-up job runs before the chart's own resources are there.
serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# The image's user `node`. Set these to null where the cluster assigns ids.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
# `run` handlers get 10 s after SIGTERM, and the rest is for committing and leaving the groups.
terminationGracePeriodSeconds: 30
port: 8080

# Runs before each install and upgrade. Delivery pauses from a migration until the first new pod has started.
setup:
  enabled: true
  # As in [--partitions, 2, --history, 90d, --tiers, "5s,30s,5m,1h"].
  args: []
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 256Mi }

serve:
  replicas: 2
  args: []
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }
  # Needs KEDA, and `prometheusUrl`. More replicas than partitions would have nothing to do.
  autoscaling:
    enabled: false
    maxReplicas: 6
    overdueSeconds: 10

# Consumer groups that post to a webhook. Each entry is laid over `workerDefaults`.
#   mail:
#     url: https://mail.example.com/reminders
#     secret: { name: mail, key: webhook-secret }
#     namespace: billing   # with `namespaces`
#     group: mail          # by default the entry's name
#     args: [--rate, 50/s]
webhooks: {}

# Topics that are passed on a fixed time later. Each entry is laid over `workerDefaults`.
#   quotes: { from: quotes, to: quotes.delayed, delay: 15m }
delayLines: {}

workerDefaults:
  replicas: 2
  args: []
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 512Mi }
  autoscaling:
    enabled: false
    maxReplicas: 6
    overdueSeconds: 10

# These two need the Prometheus Operator. `labels` are what your Prometheus selects them by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# Where KEDA reads time overdue, as in http://prometheus.monitoring:9090.
prometheusUrl: ""
