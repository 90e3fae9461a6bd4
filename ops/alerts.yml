# Prometheus alert rules for the metrics of `ripen serve --port N`.
# Every process reports the whole installation's figures, so each rule takes the maximum and fires once.
# `runbook` is a path in Ripen's repository.
groups:
  - name: ripen
    rules:
      - alert: RipenRoleDown
        expr: max by (installation, role) (ripen_role_processes{role!~"catalog|janitor"}) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No process runs the {{ $labels.role }} role"
          runbook: docs/runbook.md#ripenroledown

      - alert: RipenUpkeepRoleDown
        expr: max by (installation, role) (ripen_role_processes{role=~"catalog|janitor"}) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "No process runs the {{ $labels.role }} role"
          runbook: docs/runbook.md#ripenupkeeproledown

      - alert: RipenWatermarkStalled
        expr: max by (installation, role) (ripen_watermark_behind_seconds) > 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.role }}'s watermark is stalled, which holds back all delivery"
          runbook: docs/runbook.md#ripenwatermarkstalled

      # Release waits for the watermark, so it is not blamed while that is stalled.
      - alert: RipenStageOverdue
        expr: |
          max by (installation, role, stage) (ripen_stage_overdue_seconds{role!="catalog"}) > 30
          unless on (installation, role)
          label_replace(max by (installation) (ripen_watermark_behind_seconds) > 30, "role", "release", "", "")
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.stage }} is over 30s overdue"
          runbook: docs/runbook.md#ripenstageoverdue

      - alert: RipenCatalogBehind
        expr: max by (installation, role) (ripen_stage_overdue_seconds{role="catalog"}) > 900
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The catalog is over 15m behind"
          runbook: docs/runbook.md#ripencatalogbehind

      - alert: RipenGroupOverdue
        expr: |
          max by (installation, group, lane) (ripen_group_unread_overdue_seconds) > 30
          unless on (installation, group) ripen_group_paused == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Group {{ $labels.group }} has left reminders unread for over 30s"
          runbook: docs/runbook.md#ripengroupoverdue

      - alert: RipenRetriesOverdue
        expr: |
          max by (installation, group, lane) (ripen_group_pending_overdue_seconds) > 30
          unless on (installation, group) ripen_group_paused == 1
          unless on (installation) max by (installation) (ripen_watermark_behind_seconds) > 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Attempts of group {{ $labels.group }} are over 30s overdue"
          runbook: docs/runbook.md#ripenretriesoverdue

      # The alerts above name a stage that is at fault. This one is for delays that add up, while no one stage is.
      - alert: RipenDeliveryLate
        expr: |
          max by (installation) (ripen_overdue_seconds) > 30
          unless on (installation) ALERTS{alertname=~"Ripen(RoleDown|WatermarkStalled|.*Overdue|UnhandledReminders)"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Reminders are over 30s late"
          runbook: docs/runbook.md#ripendeliverylate

      - alert: RipenGroupDown
        expr: |
          max by (installation, group) (ripen_group_running) == 0
          unless on (installation, group) ripen_group_paused == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "No process runs group {{ $labels.group }}"
          runbook: docs/runbook.md#ripengroupdown

      - alert: RipenAttemptHanging
        expr: max by (installation, group) (ripen_group_longest_attempt_seconds) > 30
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "An attempt of group {{ $labels.group }} has been running for over 30s"
          runbook: docs/runbook.md#ripenattempthanging

      - alert: RipenServiceUnrelayed
        expr: max by (installation, service, service_id) (ripen_service_relayed) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Nobody relays the outbox of service {{ $labels.service }}"
          runbook: docs/runbook.md#ripenserviceunrelayed

      - alert: RipenServiceOutboxOverdue
        expr: |
          max by (installation, service, service_id) (ripen_service_outbox_overdue_seconds) > 30
          unless on (installation, service_id) ripen_service_relayed == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Commands have waited over 30s in the outbox of service {{ $labels.service }}"
          runbook: docs/runbook.md#ripenserviceoutboxoverdue

      - alert: RipenWatcherOverdue
        expr: max by (installation, watcher) (ripen_watcher_overdue_seconds) > 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Due reminders have waited over 30s for watcher {{ $labels.watcher }}"
          runbook: docs/runbook.md#ripenwatcheroverdue

      - alert: RipenWatcherBehind
        expr: |
          max by (installation, watcher) (ripen_watcher_behind_seconds) > 30
          unless on (installation, watcher) ripen_watcher_overdue_seconds > 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Watcher {{ $labels.watcher }} is over 30s behind its topics"
          runbook: docs/runbook.md#ripenwatcherbehind

      - alert: RipenGroupPaused
        expr: max by (installation, group) (ripen_group_paused) == 1
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "Group {{ $labels.group }} has been paused for 6h"
          runbook: docs/runbook.md#ripengrouppaused

      - alert: RipenKindFailing
        expr: max by (installation, group, kind) (ripen_group_failing) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Kind {{ $labels.kind }} is failing in group {{ $labels.group }}"
          runbook: docs/runbook.md#ripenkindfailing

      - alert: RipenNewDeadLetters
        expr: max by (installation) (ripen_new_dead_letters) > 0
        labels:
          severity: warning
        annotations:
          summary: "There are new dead letters"
          runbook: docs/runbook.md#ripennewdeadletters

      - alert: RipenUnhandledReminders
        expr: max by (installation) (ripen_unhandled) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Reminders were released that no group handles"
          runbook: docs/runbook.md#ripenunhandledreminders

      - alert: RipenCleanupBlocked
        expr: max by (installation) (ripen_cleanup_blockers) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Something blocks clean-up, so topics and tables keep growing"
          runbook: docs/runbook.md#ripencleanupblocked

      - alert: RipenRecordsLost
        expr: max by (installation) (ripen_alarms{alarm="loss"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "Records were deleted before they were read"
          runbook: docs/runbook.md#ripenrecordslost

      - alert: RipenTopicRecreated
        expr: max by (installation) (ripen_alarms{alarm="recreated"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "A topic was deleted and created again"
          runbook: docs/runbook.md#ripentopicrecreated

      - alert: RipenDatabaseWentBack
        expr: max by (installation) (ripen_alarms{alarm="setback"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "A database went back in time, and lost commits"
          runbook: docs/runbook.md#ripendatabasewentback

      - alert: RipenClockJumped
        expr: max by (installation) (ripen_alarms{alarm="clock"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "The clock of Postgres or of a broker has jumped"
          runbook: docs/runbook.md#ripenclockjumped

      - alert: RipenFormatTooNew
        expr: max by (installation) (ripen_alarms{alarm="format"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "A process is too old to read a partition"
          runbook: docs/runbook.md#ripenformattoonew

      - alert: RipenTopicMisconfigured
        expr: max by (installation) (ripen_alarms{alarm="retention"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "A topic's settings put reminders at risk"
          runbook: docs/runbook.md#ripentopicmisconfigured

      - alert: RipenKafkaThrottled
        expr: sum by (installation, request) (increase(ripen_kafka_throttled_seconds_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A Kafka quota is holding back {{ $labels.request }} requests"
          runbook: docs/runbook.md#ripenkafkathrottled

      # Without figures every other rule is silent. The other two parts notice one installation among several.
      - alert: RipenLagUnknown
        expr: |
          absent(ripen_lag_timestamp_seconds)
          or max by (installation) (ripen_namespace_readable) == 0
          or (
            max by (installation) (last_over_time(ripen_lag_timestamp_seconds[6h]))
            unless max by (installation) (ripen_lag_timestamp_seconds > time() - 120)
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Nothing reports lag: every serve is down, or cannot reach Kafka or Postgres"
          runbook: docs/runbook.md#ripenlagunknown

  # For the metrics of `ripen delay-line --port N`. If you run only delay lines, take only this group.
  - name: ripen-delay-lines
    rules:
      - alert: RipenDelayLineOverdue
        expr: max by (from, to) (ripen_delay_line_overdue_seconds) > 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The delay line from {{ $labels.from }} to {{ $labels.to }} is late"
          runbook: docs/runbook.md#ripendelaylineoverdue

      # Not an increase: a line finds a loss as it starts, before its first scrape.
      - alert: RipenDelayLineLostRecords
        expr: max by (from, to) (ripen_delay_line_lost_total) > 0
        labels:
          severity: critical
        annotations:
          summary: "Kafka deleted records of {{ $labels.from }} before they were passed on"
          runbook: docs/runbook.md#ripendelaylinelostrecords
