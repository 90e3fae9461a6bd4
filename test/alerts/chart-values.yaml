# Every part of the chart. The test adds what depends on its servers.
image: { repository: ripen }
brokers: kafka:9092
httpReadToken: { name: ripen, key: read-token }
httpMetricsToken: { name: ripen, key: metrics-token }
env: { RIPEN_POOL_SIZE: 4 }
secretEnv:
  RIPEN_LOG_LEVEL: { name: other, key: level }
secretFiles: [authority]
setup:
  args: [--partitions, 1, --tiers, 5s]
serve:
  autoscaling: { enabled: true }
webhooks:
  mail:
    url: http://127.0.0.1/reminders
    secret: { name: other, key: webhook-secret }
    args: [--rate, 50/s]
    autoscaling: { enabled: true, maxReplicas: 4 }
delayLines:
  quotes: { from: quotes, to: quotes.delayed, delay: 1s, replicas: 1, autoscaling: { enabled: true } }
serviceMonitor: { enabled: true, labels: { release: prometheus } }
prometheusRule: { enabled: true }
prometheusUrl: http://prometheus:9090
