# Prometheus alert rules for tidegate. docs/metrics.md says what to do about each.
groups:
  - name: tidegate
    rules:
      # `without` keeps every label that your setup adds: job, instance, engine and so on.
      - record: priority:tidegate_rejected:ratio_rate5m
        expr: |
          sum without (reason) (rate(tidegate_rejected_total[5m]))
          / (sum without (reason) (rate(tidegate_rejected_total[5m])) + rate(tidegate_admitted_total[5m]))

      # A five-minute rate outlasts its cause by five minutes, so each alert also asks about the last minute.
      # `irate` stands in when scrapes are too far apart for a minute to hold two.
      - record: priority:tidegate_rejected:rate1m
        expr: sum without (reason) (rate(tidegate_rejected_total[1m]) or irate(tidegate_rejected_total[5m]))
      - record: priority:tidegate_admitted:rate1m
        expr: rate(tidegate_admitted_total[1m]) or irate(tidegate_admitted_total[5m])
      - record: outcome:tidegate_completed:rate1m
        expr: rate(tidegate_completed_total[1m]) or irate(tidegate_completed_total[5m])

      - alert: TidegateRejectingCritical
        expr: |
          priority:tidegate_rejected:rate1m{priority="critical"}
          / (priority:tidegate_rejected:rate1m + priority:tidegate_admitted:rate1m) > 0.01
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} rejects over 1% of critical requests"

      # Some callers always hang up, so the bar is higher than for refusals.
      - alert: TidegateCriticalFailing
        expr: |
          sum without (outcome) (outcome:tidegate_completed:rate1m{priority="critical", outcome=~"overload|cancelled"})
          / sum without (outcome) (outcome:tidegate_completed:rate1m) > 0.05
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "Over 5% of the critical work of {{ $labels.instance }} fails or is given up"

      # A service with no traffic is `learning` for good. The gauges of a dropped engine keep their last values.
      - alert: TidegateNotHealthy
        expr: |
          sum without (mode) (avg_over_time(tidegate_mode{mode!~"healthy|learning"}[2m])) >= 0.5
          unless rate(tidegate_ticks_total[5m]) == 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.instance }} has not been healthy for 10 minutes"

      # Shedding bulk work for a while is the design; half an hour of it is a lack of capacity.
      - alert: TidegateSheddingForLong
        expr: priority:tidegate_rejected:ratio_rate5m{priority!="critical"} > 0.1 and priority:tidegate_rejected:rate1m > 0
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
        expr: tidegate_overridden > 0 unless ignoring (priority) rate(tidegate_ticks_total[5m]) == 0
        for: 2h
        labels:
          severity: ticket
        annotations:
          summary: "A {{ $labels.priority }} class of {{ $labels.instance }} has been overridden for 2 hours"

      - alert: TidegateWouldReject
        expr: |
          rate(tidegate_would_reject_total[5m]) / rate(tidegate_admitted_total[5m]) > 0.01
          and (rate(tidegate_would_reject_total[1m]) or irate(tidegate_would_reject_total[5m])) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} would reject over 1% of {{ $labels.priority }} requests outside shadow mode"

  # For `tidegate relay`. Its log names the cause of each, and docs/relay.md says what to do.
