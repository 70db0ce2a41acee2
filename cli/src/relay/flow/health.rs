//! Why events of a type cannot move. Each cause is logged once, and the type counts as stuck while it has any.

use std::collections::BTreeMap;

use metrics::Gauge;

use super::publisher::Fault;
use crate::terminal::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Consumer,
    TooManyUnacked,
    Unreadable,
    Refused(Fault),
}

pub struct Health {
    subject: String,
    stuck_types: Gauge,
    causes: BTreeMap<Topic, String>,
}

impl Health {
    pub fn new(subject: &str, stuck_types: Gauge) -> Self {
        Self { subject: subject.to_owned(), stuck_types, causes: BTreeMap::new() }
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.causes.contains_key(&topic)
    }

    pub fn note(&mut self, topic: Topic, cause: String) {
        if self.causes.is_empty() {
            self.stuck_types.increment(1);
        }
        if self.causes.get(&topic) != Some(&cause) {
            // A broker's reply can quote a subject, and a subject can hold terminal escapes.
            let line = format!("event type {:?}: {}; retrying", self.subject, printable(&cause));
            if matches!(topic, Topic::Refused(_)) {
                tracing::warn!("{line}")
            } else {
                tracing::error!("{line}")
            }
            self.causes.insert(topic, cause);
        }
    }

    pub fn clear(&mut self, is_over: impl Fn(Topic) -> bool) {
        let was_stuck = !self.causes.is_empty();
        self.causes.retain(|topic, _| !is_over(*topic));
        if was_stuck && self.causes.is_empty() {
            self.stuck_types.decrement(1);
            tracing::info!("event type {:?}: working again", self.subject);
        }
    }

    pub fn set(&mut self, topic: Topic, cause: Option<String>) {
        match cause {
            Some(cause) => self.note(topic, cause),
            None => self.clear(|other| other == topic),
        }
    }
}
