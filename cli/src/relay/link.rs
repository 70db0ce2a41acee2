//! Connections to RabbitMQ, and the task that keeps the publishing one up.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{anyhow, bail};
use lapin::options::{ConfirmSelectOptions, ExchangeDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::OwnedTLSConfig;
use lapin::types::FieldTable;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties, ErrorKind, ExchangeKind};
use tidegate::Engine;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::access;
use super::config::RabbitMq;
use super::retry::Trouble;

/// How often the connection's state and the queues' depths are read. A campaign overshoots by what
/// the relay can move in this time.
pub const READING_INTERVAL: Duration = Duration::from_millis(20);
/// Outlasts a pause of the relay or the broker, yet soon frees the gate when the readings stop.
pub const READING_EXPIRY: Duration = Duration::from_secs(2);
/// For the whole handshake: a port that accepts and stays silent must not hang the relay.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Unless the URL says otherwise. RabbitMQ's 60 s take minutes to notice a broker that vanished.
const HEARTBEAT_SECONDS: u16 = 10;

/// All it takes to open a connection.
pub struct Dialer {
    /// Free of credentials, for messages.
    address: String,
    uri: AMQPUri,
    tls: OwnedTLSConfig,
}

impl Dialer {
    pub fn new(settings: &RabbitMq, folder: &Path) -> anyhow::Result<Self> {
        let mut uri = settings.uri.clone();
        uri.authority.userinfo = access::rabbitmq_login()?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        Ok(Self { address: settings.url.clone(), uri, tls: access::rabbitmq_tls(&settings.tls, folder)? })
    }

    pub async fn dial(&self, purpose: &str) -> anyhow::Result<Connection> {
        let Self { address, uri, tls } = self;
        let name = format!("tidegate relay: {purpose}");
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let runtime = lapin::runtime::default_runtime()?;
        let connecting = Connection::connect_uri_with_config(uri.clone(), properties, tls.clone(), runtime);
        let Ok(result) = timeout(CONNECT_TIMEOUT, connecting).await else {
            bail!("cannot connect to RabbitMQ at {address}: no answer in {CONNECT_TIMEOUT:?}");
        };
        result.map_err(|error| match soft_error(&error) {
            Some(AMQPSoftError::ACCESSREFUSED) => {
                anyhow!("RabbitMQ at {address} refused the login: check the TIDEGATE_RABBITMQ_* variables")
            }
            _ => anyhow!("cannot connect to RabbitMQ at {address}: {}", describe(&error)),
        })
    }
}

/// The publishing connection, with its channels that no batch is using.
pub struct Link {
    connection: Connection,
    spare_channels: Mutex<Vec<Channel>>,
}

impl Link {
    pub async fn open(dialer: &Dialer) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self { connection: dialer.dial("publishing").await?, spare_channels: Mutex::default() }))
    }

    pub fn is_connected(&self) -> bool {
        self.connection.status().connected()
    }

    pub fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }

    /// The largest frame that the broker takes.
    pub fn frame_bytes(&self) -> usize {
        self.connection.configuration().frame_max() as usize
    }

    pub async fn take_channel(&self) -> lapin::Result<Channel> {
        if let Some(channel) = self.spare_channels().pop() {
            return Ok(channel);
        }
        let channel = self.connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok(channel)
    }

    /// Only for a channel with no confirm outstanding.
    pub fn put_back(&self, channel: Channel) {
        if channel.status().connected() {
            self.spare_channels().push(channel);
        }
    }

    /// No error, since one missing exchange must not stop the event types that go elsewhere.
    pub async fn warn_if_missing(&self, exchange: &str) -> lapin::Result<()> {
        let channel = self.take_channel().await?;
        let passive = ExchangeDeclareOptions { passive: true, ..ExchangeDeclareOptions::default() };
        let found =
            channel.exchange_declare(exchange.into(), ExchangeKind::Direct, passive, FieldTable::default());
        if found.await.is_err_and(|error| soft_error(&error) == Some(&AMQPSoftError::NOTFOUND)) {
            tracing::warn!("exchange {exchange:?} does not exist: its events wait in the log until it does");
        }
        self.put_back(channel);
        Ok(())
    }

    pub async fn close(&self) {
        _ = self.connection.close(lapin::protocol::constants::REPLY_SUCCESS, "stopping".into()).await;
    }

    fn spare_channels(&self) -> MutexGuard<'_, Vec<Channel>> {
        self.spare_channels.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The link while it can take a publish.
pub type UsableLink = watch::Receiver<Option<Arc<Link>>>;

/// Watches the link for ever, replaces it when it is lost, and tells the engine when it is of no use.
pub fn keep_up(engine: &Engine, dialer: Arc<Dialer>, mut link: Arc<Link>) -> anyhow::Result<UsableLink> {
    let blocked = engine.sensor("RabbitMQ blocked", READING_EXPIRY)?;
    let (announce, usable) = watch::channel(Some(link.clone()));
    tokio::spawn(async move {
        let mut trouble = Trouble::none();
        loop {
            sleep(READING_INTERVAL).await;
            let is_blocked = link.is_connected() && link.is_blocked();
            blocked.flag(is_blocked);
            if link.is_connected() && !is_blocked {
                if trouble.is_ongoing() {
                    announce.send_replace(Some(link.clone()));
                }
                trouble.end("RabbitMQ");
                continue;
            }
            if !trouble.is_ongoing() {
                announce.send_replace(None);
            }
            if is_blocked {
                trouble.note("RabbitMQ", "publishing is blocked by a memory or disk alarm".into());
                continue;
            }
            trouble.note("RabbitMQ", "connection lost".into());
            link = loop {
                trouble.backoff.pause().await;
                match Link::open(&dialer).await {
                    Ok(link) => break link,
                    Err(error) => trouble.note("RabbitMQ", error.to_string()),
                }
            };
        }
    });
    Ok(usable)
}

/// An error that closes a channel and leaves the connection up.
pub fn soft_error(error: &lapin::Error) -> Option<&AMQPSoftError> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    let AMQPErrorKind::Soft(kind) = error.kind() else { return None };
    Some(kind)
}

/// The broker's own words, where it sent any.
pub fn describe(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(error) => error.get_message().to_string(),
        ErrorKind::IOError(error) => error.to_string(),
        _ => error.to_string(),
    }
}
