//! The relay's own metrics. The engine's say what was admitted, not what the brokers made of it.

use metrics::{
    Counter, Gauge, Recorder, counter, describe_counter, describe_gauge, gauge, with_local_recorder,
};
use tidegate::Priority;

const EVENTS: &str = "tidegate_relay_events_total";
const STUCK_TYPES: &str = "tidegate_relay_stuck_types";
const STALLED_QUEUES: &str = "tidegate_relay_stalled_queues";
const BROKER_UP: &str = "tidegate_relay_broker_up";

/// The series of one priority.
#[derive(Clone)]
pub struct Tally {
    pub confirmed: Counter,
    pub refused: Counter,
    pub interrupted: Counter,
    pub skipped: Counter,
    /// Times that an event was found to have broken the connection.
    pub unreadable: Counter,
    pub stuck_types: Gauge,
}

pub struct Tallies {
    by_priority: [Tally; Priority::ALL.len()],
    pub stalled_queues: Gauge,
    pub nats_up: Gauge,
    pub rabbitmq_up: Gauge,
}

impl Tallies {
    pub fn new(recorder: &dyn Recorder) -> Self {
        with_local_recorder(recorder, || {
            describe_counter!(EVENTS, "Attempts to relay an event, by outcome.");
            describe_gauge!(STUCK_TYPES, "Event types of which some or all events cannot move.");
            describe_gauge!(STALLED_QUEUES, "Watched queues that are over their limit and do not fall.");
            describe_gauge!(BROKER_UP, "1 while the broker is connected and takes events.");
            Self {
                by_priority: Priority::ALL.map(Tally::new),
                stalled_queues: gauge!(STALLED_QUEUES),
                nats_up: gauge!(BROKER_UP, "broker" => "nats"),
                rabbitmq_up: gauge!(BROKER_UP, "broker" => "rabbitmq"),
            }
        })
    }

    pub fn of(&self, priority: Priority) -> &Tally {
        &self.by_priority[priority as usize]
    }
}

impl Tally {
    fn new(priority: Priority) -> Self {
        let series =
            |outcome: &'static str| counter!(EVENTS, "priority" => priority.as_str(), "outcome" => outcome);
        Self {
            confirmed: series("confirmed"),
            refused: series("refused"),
            interrupted: series("interrupted"),
            skipped: series("skipped"),
            unreadable: series("unreadable"),
            stuck_types: gauge!(STUCK_TYPES, "priority" => priority.as_str()),
        }
    }
}
