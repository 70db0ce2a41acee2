//! The relay's life: connect, start a pump for each event type, and drain on a signal.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tidegate::{Engine, Priority};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::config::Config;
use super::depth;
use super::discovery::Discovery;
use super::event::short;
use super::feed::Feed;
use super::link::{self, Dialer, Link, UsableLink};
use super::publisher::Destination;
use super::pump::{Gate, Pump, SLOTS_PER_PRIORITY, Shutdown};
use super::retry::Trouble;
use super::routes::Routes;
use super::signals::Signals;
use super::source::Source;
use super::subject::MAX_NAME_BYTES;
use super::tally::Tally;

/// How long a drain waits for confirms. With the goodbyes it fits the 10 s that Docker allows.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long each goodbye may take when a broker is not answering.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(1500);

pub async fn run(config: Config, folder: &Path, metrics: Option<SocketAddr>) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let engine = config.engine.builder().latency_target(config.latency_target).build()?;
    let server = match metrics {
        Some(address) => Some(crate::prometheus::serve(&engine, address).await?),
        None => None,
    };
    let tallies = Priority::ALL.map(|priority| (priority, Tally::new(server.as_ref(), priority))).into();
    let relay = tokio::select! {
        relay = Relay::connect(engine, config, folder, tallies) => relay?,
        () = signals.next() => return Ok(()),
    };
    tokio::select! {
        () = relay.follow_event_types() => {}
        () = signals.next() => {}
    }
    relay.drain(&mut signals).await;
    Ok(())
}

struct Relay {
    engine: Engine,
    routes: Routes,
    source: Arc<Source>,
    link: UsableLink,
    slots: HashMap<Priority, Arc<Semaphore>>,
    tallies: HashMap<Priority, Tally>,
    pumps: TaskTracker,
    shutdown: Shutdown,
}

impl Relay {
    async fn connect(
        engine: Engine,
        config: Config,
        folder: &Path,
        tallies: HashMap<Priority, Tally>,
    ) -> anyhow::Result<Self> {
        let Config { nats, rabbitmq, queues, routes, .. } = config;
        let dialer = Arc::new(Dialer::new(&rabbitmq, folder)?);
        let source = Arc::new(Source::connect(nats, folder).await?);
        source.check(&routes)?;
        let link = Link::open(&dialer).await?;
        for exchange in routes.exchanges().filter(|name| !name.is_empty()).collect::<BTreeSet<_>>() {
            link.warn_if_missing(exchange).await.with_context(|| format!("RabbitMQ at {}", rabbitmq.url))?;
        }
        depth::watch(&engine, dialer.clone(), &queues).await?;
        let link = link::keep_up(&engine, dialer, link)?;
        let (stream, from) = (&source.settings.stream, &source.settings.url);
        tracing::info!("relaying stream {stream:?} from {from} to {}", rabbitmq.url);
        let slots = Priority::ALL.map(|priority| (priority, Arc::new(Semaphore::new(SLOTS_PER_PRIORITY))));
        let (pumps, shutdown) = (TaskTracker::new(), Shutdown::default());
        Ok(Self { engine, routes, source, link, slots: slots.into(), tallies, pumps, shutdown })
    }

    async fn follow_event_types(&self) {
        const ABOUT: &str = "looking for new event types";
        let mut discovery = Discovery::new(&self.source.stream, &self.routes);
        let mut trouble = Trouble::none();
        let mut subjects = discovery.named();
        loop {
            for subject in subjects.drain(..) {
                if let Err(error) = self.start_pump(&subject).await {
                    tracing::error!("event type {subject:?} stays in the log: {error}");
                }
            }
            match discovery.look().await {
                Ok(found) => {
                    trouble.end(ABOUT);
                    subjects = found;
                }
                Err(error) => {
                    trouble.note(ABOUT, error.to_string());
                    trouble.backoff.pause().await;
                }
            }
        }
    }

    async fn start_pump(&self, subject: &str) -> anyhow::Result<()> {
        let route = self.routes.find(subject).context("no route matches it")?;
        // NATS stores what is published to such a subject, but a consumer of it would take other types too.
        if subject.split('.').any(|word| matches!(word, "*" | ">")) {
            bail!("a part of its subject is a wildcard");
        }
        let Some(amqp_subject) = short(subject) else {
            bail!("AMQP carries a subject of {MAX_NAME_BYTES} bytes at most, without NUL");
        };
        let destination = Destination {
            exchange: route.exchange.as_str().into(),
            routing_key: route.routing_key.as_deref().unwrap_or(subject).into(),
            subject: amqp_subject,
        };
        let class = route.class(&self.engine, subject)?;
        let gate = Gate { class, slots: self.slots[&route.priority].clone(), link: self.link.clone() };
        let feed = Feed::open(self.source.clone(), subject.to_owned()).await?;
        let tally = self.tallies[&route.priority].clone();
        self.pumps.spawn(Pump::new(feed, gate, destination, tally, self.shutdown.clone()).run());
        Ok(())
    }

    /// Lets the batches under way finish, unless that takes too long or a second signal comes.
    async fn drain(&self, signals: &mut Signals) {
        tracing::info!("draining");
        self.shutdown.drain.cancel();
        self.pumps.close();
        let has_drained = tokio::select! {
            result = timeout(DRAIN_TIMEOUT, self.pumps.wait()) => result.is_ok(),
            () = signals.next() => false,
        };
        if !has_drained {
            tracing::warn!(
                "not waiting any longer: unconfirmed events go back to the log, and may arrive twice"
            );
            self.shutdown.abandon.cancel();
            _ = timeout(GOODBYE_TIMEOUT, self.pumps.wait()).await;
        }
        // An answer to this request shows that the server has read every ack before it.
        if !matches!(timeout(GOODBYE_TIMEOUT, self.source.stream.get_info()).await, Ok(Ok(_))) {
            tracing::warn!("NATS may have missed the last acks: those events may arrive twice");
        }
        let link = self.link.borrow().clone();
        if let Some(link) = link {
            _ = timeout(GOODBYE_TIMEOUT, link.close()).await;
        }
        tracing::info!("stopped");
    }
}
