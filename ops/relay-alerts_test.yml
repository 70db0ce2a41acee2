# promtool test rules ops/relay-alerts_test.yml
rule_files: [relay-alerts.yml]

tests:
  - name: the relay alerts on what lasts, and not on what passes
    interval: 1m
    input_series:
      - { series: 'tidegate_relay_stuck_types{instance="a",priority="critical"}', values: 0 2+0x10 }
      - { series: 'tidegate_relay_stuck_types{instance="brief",priority="bulk"}', values: 0+0x7 1 1 }
      - { series: 'tidegate_relay_stalled_queues{instance="a"}', values: 0 1+0x10 }
      - { series: 'tidegate_relay_stalled_queues{instance="brief"}', values: 0+0x5 1+0x5 }
      - { series: 'tidegate_relay_broker_up{instance="a",broker="rabbitmq"}', values: 1 0+0x10 }
      - { series: 'tidegate_relay_broker_up{instance="a",broker="nats"}', values: 1+0x11 }
    alert_rule_test:
      - alertname: TidegateRelayStuck
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, priority: critical }
            exp_annotations: { summary: a cannot move events of 2 critical types }
      - alertname: TidegateRelayQueueStalled
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: A queue that a watches is over its limit and does not fall }
      - alertname: TidegateRelayBrokerDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, broker: rabbitmq }
            exp_annotations: { summary: a cannot use rabbitmq }

  - name: a loss is announced before it happens, and reported after
    interval: 1m
    input_series:
      - { series: 'tidegate_relay_retention_used_ratio{instance="a",priority="bulk"}', values: 0+0.05x20 0+0x30 }
      - { series: 'tidegate_relay_retention_used_ratio{instance="a",priority="normal"}', values: 0.4+0x50 }
      - { series: 'tidegate_relay_events_total{instance="a",priority="bulk",outcome="lost"}', values: 0+0x20 7+0x30 }
      - { series: 'tidegate_relay_events_total{instance="a",priority="bulk",outcome="confirmed"}', values: 0+9x50 }
    alert_rule_test:
      - { alertname: TidegateRelayEventsAtRisk, eval_time: 9m }
      - alertname: TidegateRelayEventsAtRisk
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, priority: bulk }
            exp_annotations: { summary: "The stream of a will remove bulk events that still wait" }
      - { alertname: TidegateRelayEventsLost, eval_time: 13m }
      - alertname: TidegateRelayEventsLost
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, priority: bulk, outcome: lost }
            exp_annotations: { summary: "The stream of a has removed bulk events before they were relayed" }
      - { alertname: TidegateRelayEventsLost, eval_time: 45m }

  - name: a blind spot alerts once it lasts
    interval: 1m
    input_series:
      - { series: 'tidegate_relay_unreadable_queues{instance="a"}', values: 0 1+0x15 }
      - { series: 'tidegate_relay_unreadable_queues{instance="brief"}', values: 0+0x13 1 1 }
      - { series: 'tidegate_relay_stream_refused{instance="a"}', values: 0 1+0x15 }
      - { series: 'tidegate_relay_stream_refused{instance="fit"}', values: 0+0x16 }
      - { series: 'tidegate_relay_unrouted_subjects{instance="a"}', values: 0 3+0x15 }
      - { series: 'tidegate_relay_unrouted_subjects{instance="brief"}', values: 0+0x10 1+0x5 }
    alert_rule_test:
      - alertname: TidegateRelayQueueUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "a cannot read the depth of a queue, and holds bulk events back" }
      - alertname: TidegateRelayStreamRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "The stream of a has been given a setting that can lose events" }
      - alertname: TidegateRelayUnroutedSubjects
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a }
            exp_annotations: { summary: "a has no route for 3 subjects of its stream" }
