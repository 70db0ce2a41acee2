//! Which class a subject gets, and where its events go.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tidegate::{Class, ClassBuilder, Engine, Priority};

use super::flow::pace::MAX_BATCH_EVENTS;
use super::subject::Pattern;

/// Each type costs the server a consumer. Far more than this means ids in the subjects, not types.
pub const MAX_EVENT_TYPES: usize = 10_000;

#[derive(Debug)]
pub struct Route {
    pub priority: Priority,
    pub exchange: String,
    /// The event's subject when absent.
    pub routing_key: Option<String>,
    /// Events a second, for each event type on each replica; likewise the next two.
    pub min_rate: Option<f64>,
    pub max_rate: Option<f64>,
    pub burst: Option<u32>,
}

impl Route {
    /// RabbitMQ's default exchange takes the routing key for a queue's name.
    pub fn queue(&self, pattern: &Pattern) -> Option<String> {
        let key = self.routing_key.clone().or_else(|| pattern.is_literal().then(|| pattern.to_string()));
        key.filter(|key| self.exchange.is_empty() && !key.is_empty())
    }

    pub fn class(&self, engine: &Engine, subject: &str) -> Result<Class, tidegate::Error> {
        let builder = engine.class_builder(subject, self.priority);
        let builder = self.min_rate.into_iter().fold(builder, ClassBuilder::min_rate);
        let builder = self.max_rate.into_iter().fold(builder, ClassBuilder::max_rate);
        // Types take turns, so one whose rate the law has cut must be able to save up for a whole batch.
        let a_batch = self.min_rate.or(self.max_rate).is_none().then_some(MAX_BATCH_EVENTS as u32);
        self.burst.or(a_batch).into_iter().fold(builder, ClassBuilder::burst).build()
    }
}

/// Sorted by pattern, so the most specific match wins whatever the order of the config.
#[derive(Debug, Default)]
pub struct Routes(BTreeMap<Pattern, Arc<Route>>);

impl Routes {
    /// Returns false if the pattern already had a route.
    pub fn insert(&mut self, pattern: Pattern, route: Arc<Route>) -> bool {
        self.0.insert(pattern, route).is_none()
    }

    pub fn find(&self, subject: &str) -> Option<&Arc<Route>> {
        self.0.iter().find(|(pattern, _)| pattern.matches(subject)).map(|(_, route)| route)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Pattern, &Arc<Route>)> {
        self.0.iter()
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.0.keys()
    }
}

impl fmt::Display for Routes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (pattern, route) in &self.0 {
            write!(out, "route {pattern}: {}, exchange {:?}, ", route.priority, route.exchange)?;
            match &route.routing_key {
                Some(key) => write!(out, "routing key {key:?}")?,
                None => write!(out, "the subject as routing key")?,
            }
            for (name, rate) in [("min_rate", route.min_rate), ("max_rate", route.max_rate)] {
                if let Some(rate) = rate {
                    write!(out, ", {name} {rate}/s")?;
                }
            }
            if let Some(burst) = route.burst {
                write!(out, ", burst {burst}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
