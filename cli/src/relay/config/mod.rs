//! The relay's config: what the file says, checked.

mod brokers;
mod file;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tidegate::config::{ConfigError, EngineConfig, from_toml};
use tidegate::{Engine, ManualClock};
use toml::Spanned;

pub use self::brokers::{Nats, RabbitMq, Tls};
use self::file::{File, RouteTable};
use super::event::short;
use super::routes::{MAX_EVENT_TYPES, Route, Routes};
use super::subject::{MAX_NAME_BYTES, Pattern};

/// Version 1 differs in one thing: a route whose queues are unknown needs no `[queues]`.
const FORMAT_VERSION: i64 = 2;
/// The latency target, unless the config has one. Confirms come in batches, after a disk write, so a healthy
/// broker often takes many times its usual few milliseconds, and a third of a second for full batches.
const CONFIRM_TARGET: Duration = Duration::from_secs(1);
/// Each watched queue takes a channel, and 50 requests a second from every replica.
const MAX_QUEUES: usize = 100;
/// For a queue that only a route names: a second's work for a consumer that takes a thousand a second.
const DEFAULT_MAX_DEPTH: u32 = 1000;

pub struct Config {
    pub engine: EngineConfig,
    pub is_throttled: bool,
    pub latency_target: Duration,
    pub nats: Nats,
    pub rabbitmq: RabbitMq,
    /// The depth that each watched queue should stay under.
    pub queues: BTreeMap<String, u32>,
    /// Those of them that the file lists. The others only a route names.
    pub listed: Vec<String>,
    /// What would keep a file of version 1 from opening as version 2.
    pub warning: Option<String>,
    pub routes: Routes,
}

/// A value's place in the file, and what is wrong with it.
struct Fault(Range<usize>, String);

fn fault<T, V>(at: &Spanned<V>, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault(at.span(), message.into()))
}

impl Config {
    /// Reads no file and no variable, and connects to nothing.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let version = crate::version::read(text, FORMAT_VERSION)?;
        Self::check(version, from_toml(text)?).map_err(|Fault(span, why)| ConfigError::at(text, span, why))
    }

    fn check(version: i64, file: File) -> Result<Self, Fault> {
        let (mut queues, has_table) = (BTreeMap::new(), file.queues.is_some());
        for (name, queue) in file.queues.into_iter().flatten() {
            if name.get_ref().is_empty() {
                return fault(&name, "queues: a queue's name cannot be empty");
            }
            if queues.len() == MAX_QUEUES {
                return fault(&name, format!("queues: a relay watches {MAX_QUEUES} at most"));
            }
            if *queue.max_depth.get_ref() == 0 {
                return fault(&queue.max_depth, "max_depth: 0 is too few; it takes 1 or more messages");
            }
            queues.insert(amqp_name("queues", name)?, queue.max_depth.into_inner());
        }
        // The engine alone knows which rates are valid, so each route is tried out on one.
        let (scratch, _controller) = (file.engine.builder().clock(ManualClock::new()).build_manual())
            .or_else(|error| fault(&file.routes, error.to_string()))?;
        let (routes_span, routes) = (file.routes.span(), routes(file.routes, &scratch)?);
        let (listed, mut warning) = (Vec::from_iter(queues.keys().cloned()), None);
        // An empty `[queues]` table says that none is to be watched.
        for (pattern, route) in routes.iter().filter(|_| !(has_table && listed.is_empty())) {
            if let Some(name) = route.queue(pattern).filter(|_| queues.len() < MAX_QUEUES) {
                queues.entry(name).or_insert(DEFAULT_MAX_DEPTH);
            } else if !has_table {
                warning.get_or_insert(format!(
                    "queues: nothing keeps `{pattern}` from flooding its consumers. Add [queues.NAME] with a \
                     max_depth for each queue that it feeds, or an empty [queues] to watch none"
                ));
            }
        }
        if let Some(message) = warning.take_if(|_| version > 1) {
            return Err(Fault(routes_span, message));
        }
        let (engine, is_throttled) = (file.engine, !scratch.snapshot().shadow);
        let latency_target = scratch.signal().latency_target.unwrap_or(CONFIRM_TARGET);
        let (nats, rabbitmq) = (brokers::nats(file.nats)?, brokers::rabbitmq(file.rabbitmq)?);
        Ok(Self { engine, is_throttled, latency_target, nats, rabbitmq, queues, listed, warning, routes })
    }
}

fn routes(tables: Spanned<Vec<RouteTable>>, scratch: &Engine) -> Result<Routes, Fault> {
    if tables.get_ref().is_empty() {
        return fault(&tables, "routes: at least one [[routes]] table is needed");
    }
    let mut routes = Routes::default();
    for table in tables.into_inner() {
        let rate_spans = [("min_rate", &table.min_rate), ("max_rate", &table.max_rate)]
            .map(|(key, rate)| (key, rate.as_ref().map(Spanned::span)));
        let burst_span = ("burst", table.burst.as_ref().map(Spanned::span));
        let route = Arc::new(Route {
            priority: table.priority,
            exchange: amqp_name("exchange", table.exchange)?,
            routing_key: table.routing_key.map(|key| amqp_name("routing_key", key)).transpose()?,
            min_rate: table.min_rate.map(|rate| rate.get_ref().per_second()),
            max_rate: table.max_rate.map(|rate| rate.get_ref().per_second()),
            burst: table.burst.map(Spanned::into_inner),
        });
        if let Err(error) = route.class(scratch, "trial") {
            let culprit = rate_spans.into_iter().chain([burst_span]).find(|(key, _)| *key == error.setting());
            let span = culprit.and_then(|(_, span)| span).unwrap_or(table.subjects.span());
            return Err(Fault(span, error.to_string()));
        }
        if table.subjects.get_ref().is_empty() {
            return fault(&table.subjects, "subjects: a route needs at least one");
        }
        for subject in table.subjects.into_inner() {
            let pattern: Pattern = subject.get_ref().parse().or_else(|cause| fault(&subject, cause))?;
            if !routes.insert(pattern, route.clone()) {
                return fault(&subject, format!("subject {:?} has a route already", subject.get_ref()));
            }
            if routes.iter().len() > MAX_EVENT_TYPES {
                return fault(&subject, format!("subjects: all routes take {MAX_EVENT_TYPES} at most"));
            }
        }
    }
    Ok(routes)
}

fn amqp_name(key: &str, name: Spanned<String>) -> Result<String, Fault> {
    if short(name.get_ref()).is_none() {
        let given = name.get_ref();
        return fault(&name, format!("{key}: {given:?} is over {MAX_NAME_BYTES} bytes or holds a NUL"));
    }
    Ok(name.into_inner())
}

impl fmt::Display for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Nats { url, stream, consumer_prefix, ack_wait, .. } = &self.nats;
        writeln!(out, "from {url}: stream {stream:?}, consumers {consumer_prefix}_*, ack_wait {ack_wait:?}")?;
        writeln!(out, "to {}: virtual host {:?}", self.rabbitmq.url, self.rabbitmq.uri.vhost)?;
        writeln!(out, "latency target for confirms: {:?}", self.latency_target)?;
        for (name, max_depth) in &self.queues {
            writeln!(out, "queue {name:?}: max_depth {max_depth}")?;
        }
        self.routes.fmt(out)
    }
}
