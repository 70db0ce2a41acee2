# Run with `promtool test rules ops/alerts_test.yml`. In each test, instance a alerts and the others do not.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: critical rejections count across reasons, and only over 1%
    interval: 1m
    input_series:
      - { series: 'tidegate_admitted_total{instance="a",priority="critical"}', values: 0+1000x20 }
      - { series: 'tidegate_rejected_total{instance="a",priority="critical",reason="rate"}', values: 0+8x20 }
      - { series: 'tidegate_rejected_total{instance="a",priority="critical",reason="in_flight"}', values: 0+8x20 }
      - { series: 'tidegate_admitted_total{instance="few",priority="critical"}', values: 0+1000x20 }
      - { series: 'tidegate_rejected_total{instance="few",priority="critical",reason="rate"}', values: 0+8x20 }
      - { series: 'tidegate_admitted_total{instance="idle",priority="critical"}', values: 0+0x20 }
      - { series: 'tidegate_rejected_total{instance="idle",priority="critical",reason="rate"}', values: 0+0x20 }
      - { series: 'tidegate_admitted_total{instance="bulk",priority="bulk"}', values: 0+10x20 }
      - { series: 'tidegate_rejected_total{instance="bulk",priority="bulk",reason="rate"}', values: 0+900x20 }
    alert_rule_test:
      - { alertname: TidegateRejectingCritical, eval_time: 2m }
      - alertname: TidegateRejectingCritical
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, priority: critical }
            exp_annotations: { summary: a rejects over 1% of critical requests }

  - name: a burst of critical refusals that is over pages nobody, but one that goes on does
    interval: 15s
    input_series:
      - { series: 'tidegate_admitted_total{instance="burst",priority="critical"}', values: 0+150x40 }
      - { series: 'tidegate_rejected_total{instance="burst",priority="critical",reason="rate"}', values: 0+0x3 500+0x36 }
      - { series: 'tidegate_admitted_total{instance="minute",priority="critical"}', values: 0+150x40 }
      - { series: 'tidegate_rejected_total{instance="minute",priority="critical",reason="rate"}', values: 0+0x3 500+500x3 2000+0x32 }
      - { series: 'tidegate_admitted_total{instance="trickle",priority="critical"}', values: 0+1500x40 }
      - { series: 'tidegate_rejected_total{instance="trickle",priority="critical",reason="rate"}', values: 0+0x3 5000+1x36 }
      - { series: 'tidegate_admitted_total{instance="a",priority="critical"}', values: 0+150x40 }
      - { series: 'tidegate_rejected_total{instance="a",priority="critical",reason="rate"}', values: 0+0x19 50+50x20 }
    alert_rule_test:
      - { alertname: TidegateRejectingCritical, eval_time: 3m }
      - { alertname: TidegateRejectingCritical, eval_time: 3m30s }
      - { alertname: TidegateRejectingCritical, eval_time: 4m }
      - { alertname: TidegateRejectingCritical, eval_time: 5m }
      - alertname: TidegateRejectingCritical
        eval_time: 7m30s
        exp_alerts:
          - exp_labels: { severity: page, instance: a, priority: critical }
            exp_annotations: { summary: a rejects over 1% of critical requests }

  - name: nor does a burst that two scrapes a minute apart both see
    interval: 1m
    input_series:
      - { series: 'tidegate_admitted_total{instance="burst",priority="critical"}', values: 0+600x10 }
      - { series: 'tidegate_rejected_total{instance="burst",priority="critical",reason="rate"}', values: 0 0 250 500+0x7 }
    alert_rule_test:
      - { alertname: TidegateRejectingCritical, eval_time: 3m45s }
      - { alertname: TidegateRejectingCritical, eval_time: 4m }
      - { alertname: TidegateRejectingCritical, eval_time: 4m15s }
      - { alertname: TidegateRejectingCritical, eval_time: 5m }

  - name: critical work that fails or is given up pages, but not a burst of it or the odd hang-up
    interval: 1m
    input_series:
      - { series: 'tidegate_completed_total{instance="a",priority="critical",outcome="success"}', values: 0+900x10 }
      - { series: 'tidegate_completed_total{instance="a",priority="critical",outcome="overload"}', values: 0+30x10 }
      - { series: 'tidegate_completed_total{instance="a",priority="critical",outcome="cancelled"}', values: 0+30x10 }
      - { series: 'tidegate_completed_total{instance="few",priority="critical",outcome="success"}', values: 0+900x10 }
      - { series: 'tidegate_completed_total{instance="few",priority="critical",outcome="cancelled"}', values: 0+20x10 }
      - { series: 'tidegate_completed_total{instance="burst",priority="critical",outcome="success"}', values: 0+900x10 }
      - { series: 'tidegate_completed_total{instance="burst",priority="critical",outcome="overload"}', values: 0 0 5000+0x8 }
      - { series: 'tidegate_completed_total{instance="bulk",priority="bulk",outcome="overload"}', values: 0+900x10 }
    alert_rule_test:
      - alertname: TidegateCriticalFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, priority: critical }
            exp_annotations: { summary: Over 5% of the critical work of a fails or is given up }

  - name: a mode other than healthy alerts when it lasts, but not in an idle or a dropped engine
    interval: 1m
    input_series:
      - { series: 'tidegate_mode{instance="a",mode="shedding"}', values: 1+0x4 0 1+0x10 }
      - { series: 'tidegate_mode{instance="a",mode="probing"}', values: 0+0x4 1 0+0x10 }
      - { series: 'tidegate_ticks_total{instance="a"}', values: 0+60x16 }
      - { series: 'tidegate_mode{instance="brief",mode="shedding"}', values: 0+0x3 1+0x4 0+0x7 }
      - { series: 'tidegate_mode{instance="healthy",mode="healthy"}', values: 1+0x16 }
      - { series: 'tidegate_mode{instance="idle",mode="learning"}', values: 1+0x16 }
      - { series: 'tidegate_mode{instance="dropped",mode="shedding"}', values: 1+0x16 }
      - { series: 'tidegate_ticks_total{instance="dropped"}', values: 70+0x16 }
    alert_rule_test:
      - alertname: TidegateNotHealthy
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a }
            exp_annotations: { summary: a has not been healthy for 10 minutes }

  - name: shedding alerts only when it lasts, also when nothing is admitted
    interval: 1m
    input_series:
      - { series: 'tidegate_admitted_total{instance="a",priority="bulk"}', values: 0+0x40 }
      - { series: 'tidegate_rejected_total{instance="a",priority="bulk",reason="rate"}', values: 0+50x40 }
      - { series: 'tidegate_admitted_total{instance="brief",priority="bulk"}', values: 0+100x40 }
      - { series: 'tidegate_rejected_total{instance="brief",priority="bulk",reason="rate"}', values: 0+50x10 500+0x29 }
      - { series: 'tidegate_admitted_total{instance="over",priority="bulk"}', values: 0+100x40 }
      - { series: 'tidegate_rejected_total{instance="over",priority="bulk",reason="rate"}', values: 0+0x3 900+900x27 25200+0x8 }
    alert_rule_test:
      - { alertname: TidegateSheddingForLong, eval_time: 20m }
      - alertname: TidegateSheddingForLong
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a, priority: bulk }
            exp_annotations: { summary: a has rejected over 10% of bulk requests for 30 minutes }

  - name: a stall alerts, and a hiccup does not
    interval: 1m
    input_series:
      - { series: 'tidegate_stalled{instance="a"}', values: 0 0 1 1 1 }
      - { series: 'tidegate_stalled{instance="hiccup"}', values: 0 0 0 1 0 }
    alert_rule_test:
      - alertname: TidegateStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "The congestion thread of a is not ticking, so its rates are frozen" }

  - name: frozen metrics are told from a stall
    interval: 1m
    input_series:
      - { series: 'tidegate_ticks_total{instance="a"}', values: 70+0x20 }
      - { series: 'tidegate_stalled{instance="a"}', values: 0+0x20 }
      - { series: 'tidegate_ticks_total{instance="stalled"}', values: 70+0x20 }
      - { series: 'tidegate_stalled{instance="stalled"}', values: 1+0x20 }
      - { series: 'tidegate_ticks_total{instance="healthy"}', values: 70+60x20 }
      - { series: 'tidegate_stalled{instance="healthy"}', values: 0+0x20 }
    alert_rule_test:
      - alertname: TidegateMetricsFrozen
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a }
            exp_annotations: { summary: The tidegate metrics of a are no longer updated }

  - name: an override alerts once it outlives an incident
    interval: 1m
    input_series:
      - { series: 'tidegate_overridden{instance="a",priority="bulk"}', values: 1+0x130 }
      - { series: 'tidegate_overridden{instance="lifted",priority="bulk"}', values: 1+0x60 0+0x69 }
      - { series: 'tidegate_overridden{instance="dropped",priority="bulk"}', values: 1+0x130 }
      - { series: 'tidegate_ticks_total{instance="dropped"}', values: 70+0x130 }
    alert_rule_test:
      - { alertname: TidegateOverrideLeftOn, eval_time: 50m }
      - alertname: TidegateOverrideLeftOn
        eval_time: 125m
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a, priority: bulk }
            exp_annotations: { summary: A bulk class of a has been overridden for 2 hours }

  - name: shadow mode reports what it would reject
    interval: 1m
    input_series:
      - { series: 'tidegate_admitted_total{instance="a",priority="normal"}', values: 0+1000x20 }
      - { series: 'tidegate_would_reject_total{instance="a",priority="normal"}', values: 0+20x20 }
      - { series: 'tidegate_admitted_total{instance="few",priority="normal"}', values: 0+1000x20 }
      - { series: 'tidegate_would_reject_total{instance="few",priority="normal"}', values: 0+5x20 }
      - { series: 'tidegate_admitted_total{instance="over",priority="normal"}', values: 0+1000x20 }
      - { series: 'tidegate_would_reject_total{instance="over",priority="normal"}', values: 0+0x4 500+500x7 4000+0x7 }
    alert_rule_test:
      - alertname: TidegateWouldReject
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, priority: normal }
            exp_annotations: { summary: a would reject over 1% of normal requests outside shadow mode }
