//! The stream, and the requests about it.
//!
//! Requests and acks have one connection, and each priority's deliveries another. `async-nats` drops a
//! connection over a header that it cannot parse, and a type with such events moves to a further one.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{anyhow, bail};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use metrics::Gauge;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tidegate::Priority;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::connection::{Connection, Dialer};
use super::settings::{self, StreamTraits};
use crate::relay::config::Nats;
use crate::relay::flow::ports::Obstacle;
use crate::relay::routes::Routes;
use crate::relay::subject::consumer_name;

/// Types with unreadable events are spread over this many connections, opened as they are needed.
const QUARANTINES: usize = 8;
/// A permitted probe is answered at once, and a forbidden one never.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Source {
    pub(super) dialer: Dialer,
    pub(super) control: Arc<Connection>,
    pub(super) context: jetstream::Context,
    deliveries: HashMap<Priority, Arc<Connection>>,
    quarantines: [OnceCell<Arc<Connection>>; QUARANTINES],
    hasher: RandomState,
    traits: Mutex<StreamTraits>,
}

#[derive(Deserialize)]
pub struct StreamInfo {
    /// Kept as JSON, as servers have settings that this client has never heard of.
    pub config: Value,
    pub state: StreamState,
    /// Of the subjects that match the request's filter, on all pages.
    #[serde(default)]
    pub total: usize,
}

#[derive(Deserialize)]
pub struct StreamState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    #[serde(default)]
    pub num_subjects: u64,
    #[serde(default)]
    pub subjects: Option<HashMap<String, u64>>,
}

/// What the server made of a request that it answered.
pub(super) type Reply<T> = Result<T, jetstream::Error>;

impl Source {
    /// Fails for a stream or a user with which events would be lost, or repeated for ever.
    pub async fn connect(settings: Nats, folder: &Path, routes: &Routes, up: Gauge) -> anyhow::Result<Self> {
        let dialer = Dialer::new(settings, folder);
        let control = dialer.dial("requests", Some(up)).await?;
        let mut source = Self {
            context: jetstream::new(control.client.clone()),
            dialer,
            control,
            deliveries: HashMap::new(),
            quarantines: Default::default(),
            hasher: RandomState::new(),
            traits: Mutex::default(),
        };
        let Nats { stream, url, .. } = source.settings();
        let info = source.stream_info(&json!({})).await;
        let info =
            info.map_err(|error| anyhow!("cannot open the JetStream stream {stream:?} at {url}: {error}"))?;
        for warning in source.vet(&info.config, routes)? {
            tracing::warn!("{warning}");
        }
        source.check_right_to_ack(routes).await?;
        for priority in
            Priority::ALL.into_iter().filter(|it| routes.iter().any(|(_, route)| route.priority == *it))
        {
            match source.dialer.dial(priority.as_str(), None).await {
                Ok(connection) => _ = source.deliveries.insert(priority, connection),
                // An account may allow few connections.
                Err(error) => tracing::warn!("{priority} events have no connection of their own: {error}"),
            }
        }
        Ok(source)
    }

    pub fn settings(&self) -> &Nats {
        &self.dialer.settings
    }

    pub fn traits(&self) -> StreamTraits {
        *self.traits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes note of the stream's settings, and returns the warnings about them.
    pub fn vet(&self, config: &Value, routes: &Routes) -> anyhow::Result<Vec<String>> {
        *self.traits.lock().unwrap_or_else(PoisonError::into_inner) = StreamTraits::of(config);
        settings::vet_stream(config, routes)
    }

    pub async fn stream_info(&self, request: &Value) -> anyhow::Result<StreamInfo> {
        match self.request(format!("STREAM.INFO.{}", self.settings().stream), "", request).await {
            Ok(reply) => Ok(reply?),
            Err(Obstacle::Passing(cause) | Obstacle::Lasting(cause)) => bail!(cause),
        }
    }

    pub(super) fn deliveries(&self, priority: Priority) -> Arc<Connection> {
        self.deliveries.get(&priority).unwrap_or(&self.control).clone()
    }

    pub(super) async fn quarantine(&self, subject: &str) -> anyhow::Result<Arc<Connection>> {
        let cell = &self.quarantines[self.hasher.hash_one(subject) as usize % QUARANTINES];
        cell.get_or_try_init(|| self.dialer.dial("types with unreadable events", None)).await.cloned()
    }

    /// `consumer` is the one that the request is about, or "".
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        api: String,
        consumer: &str,
        body: &Value,
    ) -> Result<Reply<T>, Obstacle> {
        match self.context.request(api, body).await {
            Ok(Response::Ok(answer)) => Ok(Ok(answer)),
            Ok(Response::Err { error }) => Ok(Err(error)),
            Err(error) => Err(match self.dialer.denials.get(consumer) {
                Some(subject) => forbidden(&subject),
                None => Obstacle::Passing(format!("JetStream does not answer: {error}")),
            }),
        }
    }

    /// Fails if a subject that was forbidden for this consumer still is.
    pub(super) async fn check_rights(&self, consumer: &str) -> Result<(), Obstacle> {
        match self.dialer.denials.get(consumer) {
            Some(subject) if !self.may_publish(&subject).await => Err(forbidden(&subject)),
            _ => {
                self.dialer.denials.forget(consumer);
                Ok(())
            }
        }
    }

    /// The body is neither JSON nor a kind of ack, so the server does nothing but answer.
    async fn may_publish(&self, subject: &str) -> bool {
        timeout(PROBE_TIMEOUT, self.control.client.request(subject.to_owned(), "{".into())).await.is_ok()
    }

    /// Without it every event would be relayed again after each ack deadline.
    async fn check_right_to_ack(&self, routes: &Routes) -> anyhow::Result<()> {
        let Nats { stream, consumer_prefix, .. } = self.settings();
        let named = routes.patterns().find(|pattern| pattern.is_literal());
        let consumer = consumer_name(consumer_prefix, &named.map_or("probe".into(), ToString::to_string));
        // A server uses one of two layouts. No event has this sequence.
        let [short, long] =
            ["", "_._."].map(|origin| format!("$JS.ACK.{origin}{stream}.{consumer}.1.{}.0.0.0", i64::MAX));
        if !self.may_publish(&short).await
            && !self.may_publish(&long).await
            && self.dialer.denials.get(&consumer).is_some()
        {
            bail!("the NATS user may not publish to $JS.ACK.>, so no event could be acked");
        }
        self.dialer.denials.forget(&consumer);
        Ok(())
    }
}

pub(super) fn forbidden(subject: &str) -> Obstacle {
    // The rest of an ack's subject differs for each event.
    let subject = if subject.starts_with("$JS.ACK.") { "$JS.ACK.>" } else { subject };
    Obstacle::Lasting(format!("the NATS user has no right to {subject}"))
}

/// Says what to do about the errors whose own words do not.
pub(super) fn explain(doing: &str, error: &jetstream::Error) -> Obstacle {
    let advice = match error.error_code() {
        ErrorCode::MAXIMUM_CONSUMERS_LIMIT => {
            ": each event type needs one, so raise the stream's max_consumers, or the account's. NATS 2.15 \
             takes -1 for 1,000"
        }
        ErrorCode::CONSUMER_WQ_CONSUMER_NOT_UNIQUE | ErrorCode::CONSUMER_WQ_MULTIPLE_UNFILTERED => {
            ": a work-queue stream allows one consumer for a subject, so delete the other, or set \
             consumer_prefix back to what it was"
        }
        _ if error.code() >= 500 => return Obstacle::Passing(format!("{doing}: {error}")),
        _ => "",
    };
    Obstacle::Lasting(format!("{doing}: {error}{advice}"))
}
