# Run by rules.test.ts, or by `promtool test rules test/alerts/rules.yml`.
rule_files:
  - ../../ops/alerts.yml
evaluation_interval: 1m
tests:
  - name: a role that two processes report as down fires once, and not for a restart
    interval: 1m
    input_series:
      - { series: 'ripen_role_processes{installation="r",role="tier",instance="a"}', values: 1 0 1 0x20 }
      - { series: 'ripen_role_processes{installation="r",role="tier",instance="b"}', values: 1 0 1 0x20 }
      - { series: 'ripen_role_processes{installation="r",role="router"}', values: 1x23 }
      - { series: 'ripen_role_processes{installation="r",role="janitor"}', values: 0x23 }
    alert_rule_test:
      - alertname: RipenRoleDown
        eval_time: 1m
        exp_alerts: []
      - alertname: RipenRoleDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, role: tier }
            exp_annotations:
              summary: "No process runs the tier role"
              runbook: docs/runbook.md#ripenroledown
      - alertname: RipenUpkeepRoleDown
        eval_time: 5m
        exp_alerts: []
      - alertname: RipenUpkeepRoleDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, role: janitor }
            exp_annotations:
              summary: "No process runs the janitor role"
              runbook: docs/runbook.md#ripenupkeeproledown

  - name: a stalled watermark is blamed, and those who wait for it are not
    interval: 1m
    input_series:
      - { series: 'ripen_watermark_behind_seconds{installation="r",role="relay"}', values: 0+60x9 }
      - { series: 'ripen_watermark_behind_seconds{installation="r",role="router"}', values: 0.3x9 }
      - { series: 'ripen_stage_overdue_seconds{installation="r",role="release",stage="release"}', values: 0+59x9 }
      - {
          series: 'ripen_group_pending_overdue_seconds{installation="r",group="orders",lane="ordinary"}',
          values: 0+59x9,
        }
      - { series: 'ripen_stage_overdue_seconds{installation="r",role="tier",stage="tier 5m"}', values: 0+60x9 }
    alert_rule_test:
      - alertname: RipenWatermarkStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, role: relay }
            exp_annotations:
              summary: "The relay's watermark is stalled, which holds back all delivery"
              runbook: docs/runbook.md#ripenwatermarkstalled
      - alertname: RipenStageOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, role: tier, stage: tier 5m }
            exp_annotations:
              summary: "tier 5m is over 30s overdue"
              runbook: docs/runbook.md#ripenstageoverdue
      - alertname: RipenRetriesOverdue
        eval_time: 5m
        exp_alerts: []

  - name: release and retries are blamed while the watermark moves
    interval: 1m
    input_series:
      - { series: 'ripen_watermark_behind_seconds{installation="r",role="router"}', values: 0.3x9 }
      - { series: 'ripen_stage_overdue_seconds{installation="r",role="release",stage="release"}', values: 0+60x9 }
      - {
          series: 'ripen_group_pending_overdue_seconds{installation="r",group="orders",lane="ordinary"}',
          values: 0+60x9,
        }
    alert_rule_test:
      - alertname: RipenWatermarkStalled
        eval_time: 5m
        exp_alerts: []
      - alertname: RipenStageOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, role: release, stage: release }
            exp_annotations:
              summary: "release is over 30s overdue"
              runbook: docs/runbook.md#ripenstageoverdue
      - alertname: RipenRetriesOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, group: orders, lane: ordinary }
            exp_annotations:
              summary: "Attempts of group orders are over 30s overdue"
              runbook: docs/runbook.md#ripenretriesoverdue

  - name: millions that wait for their time, and a catalog that is behind, page nobody
    interval: 1m
    input_series:
      - { series: 'ripen_stage_waiting{installation="r",role="tier",stage="tier 1d"}', values: 5000000x40 }
      - { series: 'ripen_stage_overdue_seconds{installation="r",role="tier",stage="tier 1d"}', values: 0x40 }
      - { series: 'ripen_stage_overdue_seconds{installation="r",role="catalog",stage="catalog"}', values: 0+60x40 }
    alert_rule_test:
      - alertname: RipenStageOverdue
        eval_time: 35m
        exp_alerts: []
      - alertname: RipenCatalogBehind
        eval_time: 20m
        exp_alerts: []
      - alertname: RipenCatalogBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, role: catalog }
            exp_annotations:
              summary: "The catalog is over 15m behind"
              runbook: docs/runbook.md#ripencatalogbehind

  - name: a paused group is not late, but a forgotten pause is noticed
    interval: 1m
    input_series:
      - {
          series: 'ripen_group_unread_overdue_seconds{installation="r",group="orders",lane="ordinary"}',
          values: 0+60x400,
        }
      - { series: 'ripen_group_paused{installation="r",group="orders"}', values: 0x400 }
      - { series: 'ripen_group_unread_overdue_seconds{installation="r",group="mail",lane="bulk"}', values: 0+60x400 }
      - { series: 'ripen_group_pending_overdue_seconds{installation="r",group="mail",lane="bulk"}', values: 0+60x400 }
      - { series: 'ripen_group_paused{installation="r",group="mail"}', values: 1x400 }
    alert_rule_test:
      - alertname: RipenGroupOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, group: orders, lane: ordinary }
            exp_annotations:
              summary: "Group orders has left reminders unread for over 30s"
              runbook: docs/runbook.md#ripengroupoverdue
      - alertname: RipenRetriesOverdue
        eval_time: 5m
        exp_alerts: []
      - alertname: RipenGroupPaused
        eval_time: 5m
        exp_alerts: []
      - alertname: RipenGroupPaused
        eval_time: 6h1m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, group: mail }
            exp_annotations:
              summary: "Group mail has been paused for 6h"
              runbook: docs/runbook.md#ripengrouppaused

  - name: failures that last, dead letters and unhandled kinds
    interval: 1m
    input_series:
      - { series: 'ripen_group_failing{installation="r",group="orders",kind="expiry"}', values: 0 3x10 }
      - { series: 'ripen_group_failing{installation="r",group="orders",kind="blip"}', values: 0x5 1 1 1 0 }
      - { series: 'ripen_new_dead_letters{installation="r"}', values: 0 2x10 }
      - { series: 'ripen_unhandled{installation="r"}', values: 0 7x10 }
    alert_rule_test:
      - alertname: RipenKindFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, group: orders, kind: expiry }
            exp_annotations:
              summary: "Kind expiry is failing in group orders"
              runbook: docs/runbook.md#ripenkindfailing
      - alertname: RipenNewDeadLetters
        eval_time: 0m
        exp_alerts: []
      - alertname: RipenNewDeadLetters
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r }
            exp_annotations:
              summary: "There are new dead letters"
              runbook: docs/runbook.md#ripennewdeadletters
      - alertname: RipenUnhandledReminders
        eval_time: 2m
        exp_alerts: []
      - alertname: RipenUnhandledReminders
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r }
            exp_annotations:
              summary: "Reminders were released that no group handles"
              runbook: docs/runbook.md#ripenunhandledreminders

  - name: each alarm has its own alert
    interval: 1m
    input_series:
      - { series: 'ripen_alarms{installation="r",alarm="loss"}', values: 1 0 0 }
      - { series: 'ripen_alarms{installation="r",alarm="format"}', values: 0 1 0 }
      - { series: 'ripen_alarms{installation="r",alarm="retention"}', values: 0 0 1 }
      - { series: 'ripen_alarms{installation="r",alarm="recreated"}', values: 0 1 0 }
    alert_rule_test:
      - alertname: RipenTopicRecreated
        eval_time: 0m
        exp_alerts: []
      - alertname: RipenTopicRecreated
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r }
            exp_annotations:
              summary: "A topic was deleted and created again"
              runbook: docs/runbook.md#ripentopicrecreated
      - alertname: RipenRecordsLost
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r }
            exp_annotations:
              summary: "Records were deleted before they were read"
              runbook: docs/runbook.md#ripenrecordslost
      - alertname: RipenRecordsLost
        eval_time: 1m
        exp_alerts: []
      - alertname: RipenFormatTooNew
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r }
            exp_annotations:
              summary: "A process is too old to read a partition"
              runbook: docs/runbook.md#ripenformattoonew
      - alertname: RipenFormatTooNew
        eval_time: 2m
        exp_alerts: []
      - alertname: RipenTopicMisconfigured
        eval_time: 1m
        exp_alerts: []
      - alertname: RipenTopicMisconfigured
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r }
            exp_annotations:
              summary: "A topic's settings put reminders at risk"
              runbook: docs/runbook.md#ripentopicmisconfigured

  - name: figures that stop changing count as none
    interval: 1m
    input_series:
      - { series: 'ripen_lag_timestamp_seconds{installation="r"}', values: 0+60x5 300x10 }
    alert_rule_test:
      - alertname: RipenLagUnknown
        eval_time: 5m
        exp_alerts: []
      - alertname: RipenLagUnknown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r }
            exp_annotations:
              summary: "Nothing reports lag: every serve is down, or cannot reach Kafka or Postgres"
              runbook: docs/runbook.md#ripenlagunknown

  - name: an outbox that nobody relays, and one whose relay is stuck, raise one alert each
    interval: 1m
    input_series:
      - { series: 'ripen_service_relayed{installation="r",service="orders",service_id="1"}', values: 1 0x9 }
      - { series: 'ripen_service_relayed{installation="r",service="billing",service_id="2"}', values: 1x10 }
      - {
          series: 'ripen_service_outbox_overdue_seconds{installation="r",service="orders",service_id="1"}',
          values: 0+60x10,
        }
      - {
          series: 'ripen_service_outbox_overdue_seconds{installation="r",service="billing",service_id="2"}',
          values: 0+60x10,
        }
    alert_rule_test:
      - alertname: RipenServiceUnrelayed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, service: orders, service_id: "1" }
            exp_annotations:
              summary: "Nobody relays the outbox of service orders"
              runbook: docs/runbook.md#ripenserviceunrelayed
      - alertname: RipenServiceOutboxOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, service: billing, service_id: "2" }
            exp_annotations:
              summary: "Commands have waited over 30s in the outbox of service billing"
              runbook: docs/runbook.md#ripenserviceoutboxoverdue

  - name: no figures at all
    interval: 1m
    input_series:
      - { series: 'ripen_unhandled{installation="r"}', values: 0x9 }
    alert_rule_test:
      - alertname: RipenLagUnknown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Nothing reports lag: every serve is down, or cannot reach Kafka or Postgres"
              runbook: docs/runbook.md#ripenlagunknown

  - name: a throttle that lasts fires, and one burst does not
    interval: 1m
    input_series:
      - { series: 'ripen_kafka_throttled_seconds_total{installation="r",request="Produce"}', values: 0+5x15 }
      - { series: 'ripen_kafka_throttled_seconds_total{installation="r",request="Fetch"}', values: 0 30x14 }
    alert_rule_test:
      - alertname: RipenKafkaThrottled
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, request: Produce }
            exp_annotations:
              summary: "A Kafka quota is holding back Produce requests"
              runbook: docs/runbook.md#ripenkafkathrottled

  - name: a delay line that is late on one partition, and has lost records
    interval: 1m
    input_series:
      - { series: 'ripen_delay_line_overdue_seconds{from="a",to="b",partition="0"}', values: 0x9 }
      - { series: 'ripen_delay_line_overdue_seconds{from="a",to="b",partition="1"}', values: 0 0 0+60x7 }
      - { series: 'ripen_delay_line_lost_total{from="a",to="b"}', values: 5x9 }
      - { series: 'ripen_delay_line_lost_total{from="c",to="d"}', values: 0x9 }
    alert_rule_test:
      - alertname: RipenDelayLineOverdue
        eval_time: 2m
        exp_alerts: []
      - alertname: RipenDelayLineOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, from: a, to: b }
            exp_annotations:
              summary: "The delay line from a to b is late"
              runbook: docs/runbook.md#ripendelaylineoverdue
      - alertname: RipenDelayLineLostRecords
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, from: a, to: b }
            exp_annotations:
              summary: "Kafka deleted records of a before they were passed on"
              runbook: docs/runbook.md#ripendelaylinelostrecords

  - name: delays that add up fire, unless a stage is at fault
    interval: 1m
    input_series:
      - { series: 'ripen_overdue_seconds{installation="sum"}', values: 50x10 }
      - { series: 'ripen_stage_overdue_seconds{installation="sum",role="release",stage="release"}', values: 25x10 }
      - { series: 'ripen_overdue_seconds{installation="one"}', values: 50x10 }
      - { series: 'ripen_stage_overdue_seconds{installation="one",role="release",stage="release"}', values: 50x10 }
    alert_rule_test:
      - alertname: RipenDeliveryLate
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, installation: sum }
            exp_annotations:
              summary: "Reminders are over 30s late"
              runbook: docs/runbook.md#ripendeliverylate

  - name: a group with no process unless it is paused, an attempt that hangs, and blocked clean-up
    interval: 1m
    input_series:
      - { series: 'ripen_group_running{installation="r",group="mail"}', values: 0x15 }
      - { series: 'ripen_group_running{installation="r",group="resting"}', values: 0x15 }
      - { series: 'ripen_group_paused{installation="r",group="resting"}', values: 1x15 }
      - { series: 'ripen_group_longest_attempt_seconds{installation="r",group="orders"}', values: 0+60x15 }
      - { series: 'ripen_group_longest_attempt_seconds{installation="r",group="quick"}', values: 2x15 }
      - { series: 'ripen_cleanup_blockers{installation="r"}', values: 1x15 }
    alert_rule_test:
      - alertname: RipenGroupDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, group: mail }
            exp_annotations:
              summary: "No process runs group mail"
              runbook: docs/runbook.md#ripengroupdown
      - alertname: RipenAttemptHanging
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, group: orders }
            exp_annotations:
              summary: "An attempt of group orders has been running for over 30s"
              runbook: docs/runbook.md#ripenattempthanging
      - alertname: RipenCleanupBlocked
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r }
            exp_annotations:
              summary: "Something blocks clean-up, so topics and tables keep growing"
              runbook: docs/runbook.md#ripencleanupblocked

  - name: a database that went back, and a clock that jumped
    interval: 1m
    input_series:
      - { series: 'ripen_alarms{installation="r",alarm="setback"}', values: 0 1x3 }
      - { series: 'ripen_alarms{installation="r",alarm="clock"}', values: 0 1x3 }
    alert_rule_test:
      - alertname: RipenClockJumped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r }
            exp_annotations:
              summary: "The clock of Postgres or of a broker has jumped"
              runbook: docs/runbook.md#ripenclockjumped
      - alertname: RipenDatabaseWentBack
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r }
            exp_annotations:
              summary: "A database went back in time, and lost commits"
              runbook: docs/runbook.md#ripendatabasewentback

  - name: a namespace that has never been readable, beside one that is
    interval: 1m
    input_series:
      - { series: 'ripen_lag_timestamp_seconds{installation="billing"}', values: 0+60x9 }
      - { series: 'ripen_namespace_readable{installation="billing"}', values: 1x9 }
      - { series: 'ripen_namespace_readable{installation="orders"}', values: 0x9 }
    alert_rule_test:
      - alertname: RipenLagUnknown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: orders }
            exp_annotations:
              summary: "Nothing reports lag: every serve is down, or cannot reach Kafka or Postgres"
              runbook: docs/runbook.md#ripenlagunknown

  - name: a watcher that is behind warns, and is critical once reminders wait for it
    interval: 1m
    input_series:
      - { series: 'ripen_watcher_behind_seconds{installation="r",watcher="idle"}', values: 0+60x9 }
      - { series: 'ripen_watcher_overdue_seconds{installation="r",watcher="idle"}', values: 0x9 }
      - { series: 'ripen_watcher_behind_seconds{installation="r",watcher="timeouts"}', values: 0+60x9 }
      - { series: 'ripen_watcher_overdue_seconds{installation="r",watcher="timeouts"}', values: 0+60x9 }
    alert_rule_test:
      - alertname: RipenWatcherOverdue
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, installation: r, watcher: timeouts }
            exp_annotations:
              summary: "Due reminders have waited over 30s for watcher timeouts"
              runbook: docs/runbook.md#ripenwatcheroverdue
      - alertname: RipenWatcherBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, installation: r, watcher: idle }
            exp_annotations:
              summary: "Watcher idle is over 30s behind its topics"
              runbook: docs/runbook.md#ripenwatcherbehind
