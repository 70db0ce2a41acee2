//! The publishing connection, and the task that keeps it up.

use std::mem::discriminant;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::ensure;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ExchangeKind};
use metrics::Gauge;
use tidegate::{Engine, Priority};
use tokio::sync::watch;
use tokio::time::sleep;

use super::dialer::{Dialer, describe, soft_error, usable_channels};
use crate::relay::flow::depths::{READING_EXPIRY, READING_INTERVAL};
use crate::relay::flow::gate::LinkState;
use crate::relay::flow::ports::{Broker, Confirm, Destination, Failure};
use crate::relay::flow::publisher::Publisher;
use crate::relay::retry::Trouble;

/// The publishing connection, with its channels that no batch is using.
pub struct Link {
    connection: Connection,
    spare_channels: Mutex<Vec<Channel>>,
}

impl Link {
    pub async fn open(dialer: &Dialer) -> anyhow::Result<Arc<Publisher<Self>>> {
        let connection = dialer.dial("publishing").await?;
        let (channels, least) = (usable_channels(&connection), Priority::ALL.len());
        ensure!(
            channels >= least,
            "RabbitMQ's channel_max is {}, and the relay needs {}",
            channels + 1,
            least + 1
        );
        Ok(Arc::new(Publisher::new(Self { connection, spare_channels: Mutex::default() }, channels)))
    }

    async fn channel(&self) -> lapin::Result<Channel> {
        if let Some(channel) = self.spare_channels().pop() {
            return Ok(channel);
        }
        let channel = self.connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok(channel)
    }

    /// No error, since one missing exchange must not stop the event types that go elsewhere.
    pub async fn warn_if_missing(&self, exchange: &str) -> lapin::Result<()> {
        let channel = self.channel().await?;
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

impl Broker for Link {
    type Channel = Channel;

    fn is_connected(&self) -> bool {
        self.connection.status().connected()
    }

    fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }

    fn frame_bytes(&self) -> usize {
        self.connection.configuration().frame_max() as usize
    }

    async fn take_channel(&self) -> Result<Channel, Failure> {
        self.channel().await.map_err(failure)
    }

    fn put_back(&self, channel: Channel) {
        if channel.status().connected() {
            self.spare_channels().push(channel);
        }
    }

    async fn publish(
        &self,
        channel: &Channel,
        to: &Destination,
        body: &[u8],
        properties: BasicProperties,
    ) -> Result<Confirm, Failure> {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let sent =
            channel.basic_publish(to.exchange.clone(), to.routing_key.clone(), options, body, properties);
        let (is_ack, returned) = match async { sent.await?.await }.await.map_err(failure)? {
            Confirmation::Ack(returned) => (true, returned),
            Confirmation::Nack(returned) => (false, returned),
            Confirmation::NotRequested => (false, None),
        };
        let returned =
            returned.map(|message| message.delivery.properties.message_id().clone().unwrap_or_default());
        Ok(Confirm { is_ack, returned })
    }
}

fn failure(error: lapin::Error) -> Failure {
    match soft_error(&error) {
        Some(AMQPSoftError::PRECONDITIONFAILED) => Failure::BadMessage(describe(&error)),
        _ => Failure::Other(describe(&error)),
    }
}

/// Watches the link for ever, replaces it when it is lost, and tells the engine when it is of no use.
pub fn keep_up(
    engine: &Engine,
    dialer: Arc<Dialer>,
    mut publisher: Arc<Publisher<Link>>,
    up: Gauge,
) -> anyhow::Result<watch::Receiver<LinkState<Link>>> {
    let blocked = engine.sensor("RabbitMQ blocked", READING_EXPIRY)?;
    let (announce, state) = watch::channel(LinkState::Usable(publisher.clone()));
    up.set(1);
    tokio::spawn(async move {
        let mut trouble = Trouble::none();
        // Every pump listens, so only a change is announced.
        let enter = |state: LinkState<Link>| {
            up.set(u8::from(matches!(state, LinkState::Usable(_))));
            if discriminant(&state) != discriminant(&*announce.borrow()) {
                announce.send_replace(state);
            }
        };
        loop {
            sleep(READING_INTERVAL).await;
            let link = publisher.broker();
            let (is_connected, is_blocked) = (link.is_connected(), link.is_blocked());
            blocked.flag(is_connected && is_blocked);
            if !is_connected {
                enter(LinkState::Lost);
                trouble.note("RabbitMQ", "connection lost".into());
                publisher = reopen(&dialer, &mut trouble).await;
            } else if is_blocked {
                enter(LinkState::Blocked);
                trouble.note("RabbitMQ", "publishing is blocked by a memory or disk alarm".into());
            } else {
                enter(LinkState::Usable(publisher.clone()));
                trouble.end("RabbitMQ");
            }
        }
    });
    Ok(state)
}

async fn reopen(dialer: &Dialer, trouble: &mut Trouble) -> Arc<Publisher<Link>> {
    loop {
        trouble.backoff.pause().await;
        match Link::open(dialer).await {
            Ok(publisher) => return publisher,
            Err(error) => trouble.note("RabbitMQ", error.to_string()),
        }
    }
}
