//! Connections to NATS, and what the server has refused on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use async_nats::connection::State;
use async_nats::{Client, ConnectErrorKind, Event, ServerError};
use metrics::Gauge;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::relay::access;
use crate::relay::config::Nats;

/// The server creates consumers one at a time: a thousand requests at once would only time out.
const CONCURRENT_LOOKUPS: usize = 8;
/// The client's own default takes minutes to notice a server that vanished without a word.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// For the whole handshake: a port that accepts and stays silent must not hang the start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The client drops its events when it has too many, so a wait for one also looks for itself.
const STATE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Where relays tell each other their destinations. Every user may subscribe to an inbox.
pub const CLAIMS: &str = "_INBOX.tidegate.";

pub struct Connection {
    pub client: Client,
    /// Changes each time the connection is made again.
    pub reconnects: watch::Receiver<()>,
    /// For requests about the consumers that deliver on this connection.
    pub lookups: Semaphore,
}

impl Connection {
    pub async fn ready(&self) {
        let mut reconnects = self.reconnects.clone();
        while self.client.connection_state() != State::Connected {
            _ = timeout(STATE_CHECK_INTERVAL, reconnects.changed()).await;
        }
    }
}

/// All it takes to open a connection.
pub struct Dialer {
    pub settings: Nats,
    pub denials: Arc<Denials>,
    folder: PathBuf,
}

impl Dialer {
    pub fn new(settings: Nats, folder: &Path) -> Self {
        let consumer_prefix = format!("{}_", settings.consumer_prefix);
        let denials = Arc::new(Denials { consumer_prefix, subjects: Mutex::default() });
        Self { settings, denials, folder: folder.to_owned() }
    }

    /// Only the connection that is given the gauge `up` logs its state: an outage takes all of them.
    pub async fn dial(&self, purpose: &str, up: Option<Gauge>) -> anyhow::Result<Arc<Connection>> {
        let Self { settings, denials, folder } = self;
        let (announce, reconnects) = watch::channel(());
        let listener = Listener { announce, was_lost: false.into(), up, denials: denials.clone() };
        let connecting = access::nats_options(&settings.tls, folder)?
            .name(format!("tidegate relay: {purpose}"))
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .require_tls(settings.servers.iter().any(|server| server.scheme() == "tls"))
            .event_callback(move |event| {
                listener.hear(&event);
                async {}
            })
            .connect(settings.servers.as_slice());
        let address = &settings.url;
        let client = connecting.await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                anyhow!("NATS at {address} refused the login ({error}): check the TIDEGATE_NATS_* variables")
            }
            _ => anyhow!("cannot connect to NATS at {address}: {error}"),
        })?;
        Ok(Arc::new(Connection { client, reconnects, lookups: Semaphore::new(CONCURRENT_LOOKUPS) }))
    }
}

struct Listener {
    announce: watch::Sender<()>,
    was_lost: AtomicBool,
    up: Option<Gauge>,
    denials: Arc<Denials>,
}

impl Listener {
    fn hear(&self, event: &Event) {
        match event {
            Event::Connected => {
                if self.was_lost.load(Ordering::Relaxed) {
                    self.announce.send_replace(());
                }
                if let Some(up) = &self.up {
                    up.set(1);
                    tracing::info!("NATS: connected");
                }
            }
            Event::Disconnected => {
                self.was_lost.store(true, Ordering::Relaxed);
                if let Some(up) = &self.up {
                    up.set(0);
                    tracing::warn!("NATS: connection lost; retrying");
                }
            }
            Event::ServerError(ServerError::Other(text)) if text.starts_with("Permissions Violation") => {
                self.denials.record(text);
            }
            Event::ServerError(error) => tracing::warn!("NATS: {:?}", error.to_string()),
            _ => {}
        }
    }
}

/// The subjects that this user may not use. The server says so on the side, and the request just times out.
pub struct Denials {
    consumer_prefix: String,
    /// By the consumer that they are about, or else by "".
    subjects: Mutex<BTreeMap<String, String>>,
}

impl Denials {
    fn record(&self, violation: &str) {
        let subject = violation.split('"').nth(1).unwrap_or(violation);
        if subject.starts_with(CLAIMS) {
            return tracing::warn!("without the right to publish to {CLAIMS}>, a rival relay goes unnoticed");
        }
        let consumer = subject.rsplit('.').find(|word| word.starts_with(&self.consumer_prefix));
        let mut subjects = self.subjects();
        if subjects.is_empty() {
            tracing::error!("NATS: {violation:?}");
        }
        subjects.insert(consumer.unwrap_or_default().to_owned(), subject.to_owned());
    }

    pub fn get(&self, consumer: &str) -> Option<String> {
        self.subjects().get(consumer).cloned()
    }

    pub fn forget(&self, consumer: &str) {
        self.subjects().remove(consumer);
    }

    fn subjects(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.subjects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
