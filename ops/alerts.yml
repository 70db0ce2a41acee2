# Prometheus alert rules for tidegate. docs/metrics.md says what to do about each.
groups:
  - name: tidegate
    rules:
      # `without` keeps every label that your setup adds: job, instance, engine and so on.
      - record: priority:tidegate_rejected:ratio_rate5m
        expr: |
          sum without (reason) (rate(tidegate_rejected_total[5m]))
          / (sum without (reason) (rate(tidegate_rejected_total[5m])) + rate(tidegate_admitted_total[5m]))

      - alert: TidegateRejectingCritical
        expr: priority:tidegate_rejected:ratio_rate5m{priority="critical"} > 0.01
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} rejects over 1% of critical requests"

      # Shedding bulk work for a while is the design; half an hour of it is a lack of capacity.
      - alert: TidegateSheddingForLong
        expr: priority:tidegate_rejected:ratio_rate5m{priority!="critical"} > 0.1
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.instance }} has rejected over 10% of {{ $labels.priority }} requests for 30 minutes"

      - alert: TidegateStalled
        expr: tidegate_stalled == 1
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "The congestion thread of {{ $labels.instance }} is not ticking, so its rates are frozen"

      # A publisher that has stopped leaves every gauge at its last value, `tidegate_stalled` too.
      - alert: TidegateMetricsFrozen
        expr: rate(tidegate_ticks_total[5m]) == 0 and tidegate_stalled == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "The tidegate metrics of {{ $labels.instance }} are no longer updated"

      - alert: TidegateOverrideLeftOn
        expr: tidegate_overridden > 0
        for: 2h
        labels:
          severity: ticket
        annotations:
          summary: "A {{ $labels.priority }} class of {{ $labels.instance }} has been overridden for 2 hours"

      - alert: TidegateWouldReject
        expr: rate(tidegate_would_reject_total[5m]) / rate(tidegate_admitted_total[5m]) > 0.01
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} would reject over 1% of {{ $labels.priority }} requests outside shadow mode"

  # For `tidegate relay`. Its log names the cause of each, and docs/relay.md says what to do.
  - name: tidegate-relay
    rules:
      - alert: TidegateRelayStuck
        expr: tidegate_relay_stuck_types > 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} cannot move events of {{ $value }} {{ $labels.priority }} types"

      - alert: TidegateRelayQueueStalled
        expr: tidegate_relay_stalled_queues > 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "A queue that {{ $labels.instance }} watches is over its limit and does not fall"

      - alert: TidegateRelayBrokerDown
        expr: tidegate_relay_broker_up == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.broker }}"
