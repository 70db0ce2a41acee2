# Prometheus alert rules for `tidegate relay`. docs/relay.md says what each means.
groups:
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

      # Half of the limit leaves as long to act as the backlog took to build.
      - alert: TidegateRelayEventsAtRisk
        expr: tidegate_relay_retention_used_ratio > 0.5
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "The stream of {{ $labels.instance }} will remove {{ $labels.priority }} events that still wait"

      - alert: TidegateRelayEventsLost
        expr: increase(tidegate_relay_events_total{outcome="lost"}[15m]) > 0
        labels:
          severity: page
        annotations:
          summary: "The stream of {{ $labels.instance }} has removed {{ $labels.priority }} events before they were relayed"

      - alert: TidegateRelayQueueUnreadable
        expr: tidegate_relay_unreadable_queues > 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} cannot read the depth of a queue, and holds bulk events back"

      - alert: TidegateRelayStreamRefused
        expr: tidegate_relay_stream_refused == 1
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "The stream of {{ $labels.instance }} has been given a setting that can lose events"

      - alert: TidegateRelayUnroutedSubjects
        expr: tidegate_relay_unrouted_subjects > 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.instance }} has no route for {{ $value }} subjects of its stream"
