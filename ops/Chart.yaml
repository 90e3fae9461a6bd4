# The chart is this whole folder, so that it installs the very alerts.yml that lies beside it.
apiVersion: v2
name: ripen
description: Delayed delivery for Kafka. Bring your own Kafka and Postgres.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
