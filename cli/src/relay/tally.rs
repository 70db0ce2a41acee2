//! The relay's own counters. The engine's say what was admitted, not what RabbitMQ made of it.

use metrics::{Counter, counter, describe_counter};
use tidegate::Priority;

use super::publisher::Outcome;
use crate::prometheus::Server;

const NAME: &str = "tidegate_relay_events_total";

/// Counts the publishes of one priority, by outcome.
#[derive(Clone)]
pub struct Tally {
    confirmed: Counter,
    refused: Counter,
    interrupted: Counter,
}

impl Tally {
    /// Counts nothing without a server.
    pub fn new(server: Option<&Server>, priority: Priority) -> Self {
        let series = |outcome: &'static str| {
            let Some(server) = server else { return Counter::noop() };
            metrics::with_local_recorder(server.recorder(), || {
                describe_counter!(NAME, "Attempts to publish an event to RabbitMQ, by outcome.");
                counter!(NAME, "priority" => priority.as_str(), "outcome" => outcome)
            })
        };
        Self {
            confirmed: series("confirmed"),
            refused: series("refused"),
            interrupted: series("interrupted"),
        }
    }

    pub fn count(&self, outcome: &Outcome) {
        let counter = match outcome {
            Outcome::Confirmed => &self.confirmed,
            Outcome::Refused(_) => &self.refused,
            Outcome::Interrupted => &self.interrupted,
        };
        counter.increment(1);
    }
}
