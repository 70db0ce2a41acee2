//! Refuses a relay that shares consumers with an older one and sends their events elsewhere.
//!
//! Relays of one stream and prefix tell each other where they send, over core NATS. Nothing is stored, so
//! a destination can be changed once the relays that had the old one have stopped.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::bail;
use futures_util::StreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::interval;

use super::connection::CLAIMS;
use super::source::Source;
use crate::relay::config::{Nats, RabbitMq};
use crate::relay::routes::Routes;
use crate::relay::subject::Pattern;

/// How long a new relay listens before it takes an event. A later answer still ends it.
pub const ANSWER_TIME: Duration = Duration::from_millis(500);
/// For a relay that was not connected when another one spoke.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// Other releases read this, so fields may only be added.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    /// In nanoseconds since 1970.
    started: i128,
    /// `None` while the relay cannot reach it, as when it has moved.
    broker: Option<String>,
    vhost: String,
    /// Each pattern with its exchange and routing key, the most specific first.
    routes: Vec<(String, String, Option<String>)>,
}

impl Claim {
    pub fn new(rabbitmq: &RabbitMq, routes: &Routes) -> Self {
        let routes =
            routes.iter().map(|(it, to)| (it.to_string(), to.exchange.clone(), to.routing_key.clone()));
        let (broker, vhost) = (Some(rabbitmq.cluster.clone()), rabbitmq.uri.vhost.clone());
        Self { started: Timestamp::now().as_nanosecond(), broker, vhost, routes: routes.collect() }
    }

    /// Names a subject that both relays take and send to different places.
    fn conflict(&self, other: &Self) -> Option<String> {
        let [ours, theirs]: [Vec<Pattern>; 2] =
            [self, other].map(|claim| claim.routes.iter().filter_map(|route| route.0.parse().ok()).collect());
        let destination = |claim: &Self, patterns: &[Pattern], subject: &str| {
            let (_, exchange, key) = &claim.routes[patterns.iter().position(|it| it.matches(subject))?];
            let (key, vhost) = (key.as_deref().unwrap_or(subject), &claim.vhost);
            let broker = claim.broker.as_ref().or(self.broker.as_ref())?;
            Some(format!("exchange {exchange:?} with routing key {key:?} in {vhost:?} at {broker:?}"))
        };
        let mut shared = ours.iter().flat_map(|one| theirs.iter().flat_map(|it| one.shared_subjects(it)));
        shared.find_map(|subject| {
            let (here, there) = (destination(self, &ours, &subject)?, destination(other, &theirs, &subject)?);
            (here != there).then(|| format!("sends {subject:?} to {there}, and this one to {here}"))
        })
    }
}

/// Returns only with the error that ends this relay.
pub async fn watch(source: &Source, mut ours: Claim, has_broker: impl Fn() -> bool) -> anyhow::Result<()> {
    let (Nats { stream, consumer_prefix, .. }, client) = (source.settings(), &source.control.client);
    let (subject, broker) = (format!("{CLAIMS}{stream}.{consumer_prefix}"), ours.broker.take());
    let (mut claims, mut repeat) = (client.subscribe(subject.clone()).await?, interval(REPEAT_INTERVAL));
    let mut heard = HashSet::new();
    loop {
        let theirs = tokio::select! {
            _ = repeat.tick() => None,
            Some(message) = claims.next() => match serde_json::from_slice::<Claim>(&message.payload) {
                Ok(theirs) if heard.insert((theirs.started, theirs.broker.is_some())) => Some(theirs),
                _ => continue,
            }
        };
        ours.broker = broker.clone();
        if let Some(older) = theirs.filter(|theirs| theirs.started < ours.started) {
            let Some(conflict) = ours.conflict(&older) else { continue };
            bail!(
                "another relay reads stream {stream:?} with consumer_prefix {consumer_prefix:?} and {conflict}, \
                 so each would get a part of the events: give this one its own nats.consumer_prefix, or stop \
                 the other first. For two addresses of one cluster, give both the same rabbitmq.cluster"
            );
        }
        ours.broker.take_if(|_| !has_broker());
        if let Err(error) = client.publish(subject.clone(), serde_json::to_vec(&ours)?.into()).await {
            tracing::warn!("cannot tell other relays where this one sends: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Claim;
    use crate::relay::config::Config;

    /// `routes` are written as `subject=exchange`, with spaces between them.
    fn claim(rabbitmq: &str, routes: &str) -> Claim {
        let mut text =
            format!("nats = {{ url = 'nats://log', stream = 'S' }}\n[queues]\n[rabbitmq]\n{rabbitmq}\n");
        for (subject, exchange) in routes.split(' ').filter_map(|route| route.split_once('=')) {
            text += &format!(
                "[[routes]]\nsubjects = ['{subject}']\npriority = 'bulk'\nexchange = '{exchange}'\n"
            );
        }
        let config = Config::parse(&text).unwrap();
        Claim::new(&config.rabbitmq, &config.routes)
    }

    #[test]
    fn routes_conflict_where_one_subject_has_two_destinations() {
        for (one, other, subject) in [
            ("a.>=x", "a.>=x", None),
            ("a.>=x", "b.>=y a=y", None),
            ("a.>=x a.b=y", "a.b=y", None),
            ("a.*=x", "a.*.c=y", None),
            ("a.>=x", "a.>=y", Some("a.*")),
            ("a.>=x", "a.>=x a.b.c=y", Some("a.b.c")),
            ("a.*=x", "*.b=y", Some("a.b")),
            ("a.>=x a.*=y", "a.>=y", Some("a.*.*")),
        ] {
            let [one, other] = [one, other].map(|routes| claim("url = 'amqp://r'", routes));
            for conflict in [one.conflict(&other), other.conflict(&one)] {
                assert_eq!(conflict.as_ref().and_then(|text| text.split('"').nth(1)), subject);
            }
        }
    }

    #[test]
    fn another_broker_or_virtual_host_is_another_destination() {
        for (one, other, conflicts) in [
            ("url = 'amqp://r'", "url = 'amqps://r:5671/'", false),
            ("url = 'amqp://r'", "url = 'amqp://r:5673'", true),
            ("url = 'amqp://r'", "url = 'amqp://s'", true),
            ("url = 'amqp://r'", "url = 'amqp://r/shop'", true),
            ("url = 'amqp://r'\ncluster = 'c'", "url = 'amqp://s'\ncluster = 'c'", false),
        ] {
            assert_eq!(claim(one, "a=x").conflict(&claim(other, "a=x")).is_some(), conflicts, "{other}");
        }
    }
}
