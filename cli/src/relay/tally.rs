//! The relay's own metrics. The engine's say what was admitted, not what the brokers made of it.

use metrics::{Counter, Gauge, Recorder, counter, describe_counter, describe_gauge, with_local_recorder};
use tidegate::Priority;

const EVENTS: &str = "tidegate_relay_events_total";

/// The series of one priority.
#[derive(Clone)]
pub struct Tally {
    pub confirmed: Counter,
    pub refused: Counter,
    pub interrupted: Counter,
    pub skipped: Counter,
    /// Times that an event was found to have broken the connection.
    pub unreadable: Counter,
    /// Removed by the stream before they were relayed.
    pub lost: Counter,
    pub stuck_types: Gauge,
    pub backlog: Gauge,
    pub oldest_age: Gauge,
    pub retention_used: Gauge,
}

#[derive(Clone)]
pub struct Tallies {
    by_priority: [Tally; Priority::ALL.len()],
    pub stalled_queues: Gauge,
    pub unreadable_queues: Gauge,
    pub unrouted_subjects: Gauge,
    pub stream_refused: Gauge,
    pub nats_up: Gauge,
    pub rabbitmq_up: Gauge,
}

impl Tallies {
    pub fn new(recorder: &dyn Recorder) -> Self {
        let up = |broker| gauge("broker_up", &[("broker", broker)], "1 while the broker takes events.");
        with_local_recorder(recorder, || Self {
            by_priority: Priority::ALL.map(Tally::new),
            stalled_queues: gauge("stalled_queues", &[], "Queues that stay over their limit."),
            unreadable_queues: gauge("unreadable_queues", &[], "Queues whose depth cannot be read."),
            unrouted_subjects: gauge("unrouted_subjects", &[], "Subjects in the stream with no route."),
            stream_refused: gauge("stream_refused", &[], "1 while the stream has a refused setting."),
            nats_up: up("nats"),
            rabbitmq_up: up("rabbitmq"),
        })
    }

    pub fn of(&self, priority: Priority) -> &Tally {
        &self.by_priority[priority as usize]
    }
}

impl Tally {
    fn new(priority: Priority) -> Self {
        describe_counter!(EVENTS, "Attempts to relay an event by outcome, and events that were lost.");
        let label = [("priority", priority.as_str())];
        let series = |outcome| counter!(EVENTS, &[label[0], ("outcome", outcome)]);
        Self {
            confirmed: series("confirmed"),
            refused: series("refused"),
            interrupted: series("interrupted"),
            skipped: series("skipped"),
            unreadable: series("unreadable"),
            lost: series("lost"),
            stuck_types: gauge("stuck_types", &label, "Event types of which some events cannot move."),
            backlog: gauge("backlog_events", &label, "Events that wait in the stream."),
            oldest_age: gauge("oldest_event_age_seconds", &label, "How long the oldest has waited."),
            retention_used: gauge("retention_used_ratio", &label, "At 1, waiting events are removed."),
        }
    }
}

fn gauge(name: &str, labels: &[(&'static str, &'static str)], help: &'static str) -> Gauge {
    let name = format!("tidegate_relay_{name}");
    describe_gauge!(name.clone(), help);
    metrics::gauge!(name, labels.iter().map(metrics::Label::from).collect::<Vec<_>>())
}
