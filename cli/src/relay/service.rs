//! The relay's life: connect, start a pump for each event type, and drain on a signal.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::{OptionFuture, join_all};
use metrics::{Counter, NoopRecorder};
use serde_json::json;
use tidegate::{Engine, Priority};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::config::{Config, Nats};
use super::event::short;
use super::flow::gate::{Gate, LinkState};
use super::flow::pace::RefusalBudget;
use super::flow::ports::{Consumer, Destination};
use super::flow::pump::{Pump, Shared, Shutdown};
use super::flow::window::{Window, keep_refilled};
use super::nats::backlog;
use super::nats::consumer::NatsConsumer;
use super::nats::discovery::Discovery;
use super::nats::rivals::{self, Claim};
use super::nats::source::Source;
use super::rabbitmq::depth;
use super::rabbitmq::dialer::Dialer;
use super::rabbitmq::link::{self, Link};
use super::retry::{Trouble, random_seed};
use super::routes::{Route, Routes};
use super::signals::Signals;
use super::subject::MAX_NAME_BYTES;
use super::tally::Tallies;

/// How long a drain waits for confirms. With the goodbyes it fits the 10 s that Docker allows.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long each goodbye may take when a broker is not answering.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(1500);

pub async fn run(config: Config, folder: &Path, metrics: Option<SocketAddr>) -> Result<()> {
    let mut signals = Signals::listen()?;
    let engine = config.engine.builder().latency_target(config.latency_target).build()?;
    let server =
        OptionFuture::from(metrics.map(|at| crate::prometheus::serve(&engine, at))).await.transpose()?;
    let tallies = Tallies::new(server.as_ref().map_or(&NoopRecorder, |server| server.recorder()));
    let (claim, url) = (Claim::new(&config.rabbitmq, &config.routes), config.rabbitmq.url.clone());
    let relay = tokio::select! {
        relay = Relay::connect(engine, config, folder, tallies) => relay?,
        () = signals.next() => return Ok(()),
    };
    let result = tokio::select! {
        biased;
        refusal = rivals::watch(&relay.source, claim, || !relay.link.borrow().is_lost()) => refusal,
        () = signals.next() => Ok(()),
        () = relay.follow_event_types(&url) => Ok(()),
    };
    relay.drain(&mut signals).await;
    result
}

struct Relay {
    engine: Engine,
    routes: Routes,
    source: Arc<Source>,
    link: watch::Receiver<LinkState<Link>>,
    /// By priority, so that critical events never queue behind bulk ones. Routes with a `min_rate` have
    /// their own, as they pass while the others wait.
    windows: HashMap<(Priority, bool), Arc<Window>>,
    tallies: Tallies,
    pumps: TaskTracker,
    shared: Shared,
}

impl Relay {
    async fn connect(engine: Engine, config: Config, folder: &Path, tallies: Tallies) -> Result<Self> {
        let Config { nats, rabbitmq, queues, listed, routes, is_throttled, .. } = config;
        let dialer = Arc::new(Dialer::new(&rabbitmq, folder)?);
        let source = Arc::new(Source::connect(nats, folder, &routes, tallies.nats_up.clone()).await?);
        if source.traits().needs_interest {
            declare_interest(&source, &routes).await;
        }
        let publisher = Link::open(&dialer).await?;
        let exchanges: BTreeSet<&str> = routes.iter().map(|(_, route)| route.exchange.as_str()).collect();
        for exchange in exchanges.into_iter().filter(|name| !name.is_empty()) {
            let checked = publisher.broker().warn_if_missing(exchange).await;
            checked.with_context(|| format!("RabbitMQ at {}", rabbitmq.url))?;
        }
        let depths = depth::watch(&engine, dialer.clone(), &queues, &listed, &tallies).await?;
        let link = link::keep_up(&engine, dialer, publisher, tallies.rabbitmq_up.clone())?;
        let max_depth = depths.lowest_limit().filter(|_| is_throttled);
        let keys = Priority::ALL.into_iter().flat_map(|priority| [(priority, false), (priority, true)]);
        let windows: HashMap<_, _> = keys.map(|key| (key, Window::new(key.0, max_depth))).collect();
        tokio::spawn(keep_refilled(windows.values().cloned().collect(), depths.clone()));
        let shared = Shared { depths, budget: RefusalBudget::default(), shutdown: Shutdown::default() };
        Ok(Self { engine, routes, source, link, windows, tallies, pumps: TaskTracker::new(), shared })
    }

    async fn follow_event_types(&self, to: &str) {
        const ABOUT: &str = "looking for new event types";
        sleep(rivals::ANSWER_TIME).await;
        let Nats { stream, url: from, .. } = self.source.settings();
        tracing::info!("relaying stream {stream:?} from {from} to {to}");
        let (report_on, found) = mpsc::unbounded_channel();
        tokio::spawn(backlog::report(self.source.clone(), found, self.tallies.clone()));
        let mut discovery = Discovery::new(&self.source, &self.routes, &self.tallies);
        let mut trouble = Trouble::none();
        let mut subjects = discovery.named();
        loop {
            for subject in subjects.drain(..) {
                let Some(route) = self.routes.find(&subject) else { continue };
                match self.start_pump(&subject, route).await {
                    Ok(()) => _ = report_on.send((subject, route.priority)),
                    Err(error) => {
                        self.tallies.of(route.priority).stuck_types.increment(1);
                        tracing::error!("event type {subject:?} stays in the log: {error}");
                    }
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

    async fn start_pump(&self, subject: &str, route: &Route) -> Result<()> {
        // NATS stores what is published to such a subject, but a consumer of it would take other types too.
        if subject.split('.').any(|word| matches!(word, "*" | ">")) {
            bail!("a part of its subject is a wildcard");
        }
        // The server lists it with this character in place of the bytes, so no consumer can name it.
        if subject.contains(char::REPLACEMENT_CHARACTER) {
            bail!("its subject is not UTF-8");
        }
        let Some(amqp_subject) = short(subject) else {
            bail!("AMQP carries a subject of {MAX_NAME_BYTES} bytes at most, without NUL");
        };
        let destination = Destination {
            exchange: route.exchange.as_str().into(),
            routing_key: route.routing_key.as_deref().unwrap_or(subject).into(),
            subject: amqp_subject,
        };
        let window = self.windows[&(route.priority, route.min_rate.is_some())].clone();
        let gate = Gate { class: route.class(&self.engine, subject)?, window, link: self.link.clone() };
        let tally = self.tallies.of(route.priority).clone();
        let consumer =
            NatsConsumer::open(self.source.clone(), subject, route.priority, tally.unreadable.clone());
        self.pumps
            .spawn(Pump::new(consumer.await?, gate, destination, tally, &self.shared, random_seed()).run());
        Ok(())
    }

    /// Lets the batches under way finish, unless that takes too long or a second signal comes.
    async fn drain(&self, signals: &mut Signals) {
        tracing::info!("draining");
        self.shared.shutdown.drain.cancel();
        self.pumps.close();
        let has_drained = tokio::select! {
            result = timeout(DRAIN_TIMEOUT, self.pumps.wait()) => result.is_ok(),
            () = signals.next() => false,
        };
        if !has_drained {
            tracing::warn!("unconfirmed events go back to the log, and may arrive twice");
            self.shared.shutdown.abandon.cancel();
            _ = timeout(GOODBYE_TIMEOUT, self.pumps.wait()).await;
        }
        // An answer to this request shows that the server has read every ack before it.
        if !matches!(timeout(GOODBYE_TIMEOUT, self.source.stream_info(&json!({}))).await, Ok(Ok(_))) {
            tracing::warn!("NATS may have missed the last acks: those events may arrive twice");
        }
        let publisher = self.link.borrow().publisher();
        if let Some(publisher) = publisher {
            _ = timeout(GOODBYE_TIMEOUT, publisher.broker().close()).await;
        }
        tracing::info!("stopped");
    }
}

/// A stream with interest retention keeps only events that have a consumer, so these are made before
/// anything else can fail or wait. The pump of a type whose consumer cannot be made reports that.
async fn declare_interest(source: &Arc<Source>, routes: &Routes) {
    let declare = async |subject: String| {
        let priority = routes.find(&subject)?.priority;
        let mut consumer =
            NatsConsumer::open(source.clone(), &subject, priority, Counter::noop()).await.ok()?;
        consumer.inspect().await.ok()
    };
    join_all(routes.patterns().map(ToString::to_string).map(declare)).await;
}
