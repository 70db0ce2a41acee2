//! The two ends of the pipeline: what writes to the log, and the consumer behind RabbitMQ.

use std::time::Duration;

use async_nats::jetstream::{self, message::PublishMessage};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::FieldTable;
use lapin::uri::AMQPUri;
use tidegate::Priority;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::ledger::Ledger;
use crate::rabbitmq;

static BODY: [u8; 1024] = [b'.'; 1024];
/// Critical and normal events each arrive at this share of the consumer's capacity.
const LIVE_SHARE: f64 = 0.3;
/// Events that a campaign has on their way to the log at once.
const CAMPAIGN_WINDOW: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The consumer prefetches this much work, to outlast a pause of RabbitMQ. Critical events wait behind it too.
const PREFETCH: Duration = Duration::from_millis(150);

/// Stops when dropped.
pub type Task = AbortOnDropHandle<()>;

/// 1,000 in all.
pub fn event_types(priority: Priority) -> usize {
    match priority {
        Priority::Critical => 100,
        Priority::Normal => 300,
        Priority::Bulk => 600,
    }
}

pub struct Producer {
    pub jetstream: jetstream::Context,
    pub ledger: Ledger,
    /// How many event types a priority has.
    pub types: fn(Priority) -> usize,
}

impl Producer {
    /// Enters the event in the ledger at once. The future ends when the log has it: JetStream drops
    /// a retry's second copy by its id.
    pub fn send(&self, priority: Priority, kind: usize) -> impl Future<Output = ()> + use<> {
        let (id, jetstream) = (self.ledger.send(priority).to_string(), self.jetstream.clone());
        async move {
            loop {
                let event = PublishMessage::build().message_id(&id).payload(Bytes::from_static(&BODY));
                if let Ok(ack) = jetstream.send_publish(format!("{priority}.type{kind}"), event).await
                    && ack.await.is_ok()
                {
                    return;
                }
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// As fast as the log takes them, going round `types` event types.
    pub async fn land(&self, priority: Priority, events: usize, types: usize) {
        let send = |index| self.send(priority, index % types);
        stream::iter(0..events).for_each_concurrent(CAMPAIGN_WINDOW, send).await;
    }

    /// One event of every type.
    pub async fn land_every_type(&self) {
        for priority in Priority::ALL {
            self.land(priority, (self.types)(priority), (self.types)(priority)).await;
        }
    }

    /// Sends critical and normal events on a schedule, however slow the log is, while `work` runs.
    pub async fn live<T>(&self, capacity: u32, work: impl Future<Output = T>) -> T {
        let mut beat = interval(Duration::from_secs_f64(1.0 / (LIVE_SHARE * f64::from(capacity))));
        let mut work = std::pin::pin!(work);
        let mut round = 0;
        loop {
            tokio::select! {
                result = &mut work => return result,
                _ = beat.tick() => round += 1,
            }
            for priority in [Priority::Critical, Priority::Normal] {
                tokio::spawn(self.send(priority, round % (self.types)(priority)));
            }
        }
    }
}

/// Takes `capacity` events a second, or all it can, and reconnects for ever.
pub fn consume(uri: AMQPUri, queue: String, capacity: Option<u32>, ledger: Ledger) -> Task {
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            _ = consume_once(&uri, &queue, capacity, &ledger).await;
            sleep(RETRY_PAUSE).await;
        }
    }))
}

async fn consume_once(
    uri: &AMQPUri,
    queue: &str,
    capacity: Option<u32>,
    ledger: &Ledger,
) -> anyhow::Result<()> {
    let connection = rabbitmq::connect(uri).await?;
    let channel = connection.create_channel().await?;
    let prefetch = capacity.map_or(0, |capacity| (PREFETCH * capacity).as_secs() as u16);
    channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
    let options = BasicConsumeOptions { no_ack: capacity.is_none(), ..BasicConsumeOptions::default() };
    let mut deliveries =
        channel.basic_consume(queue.into(), "".into(), options, FieldTable::default()).await?;
    let mut busy_until = Instant::now();
    let mut work = JoinSet::new();
    while let Some(delivery) = deliveries.next().await.transpose()? {
        let id = delivery.properties.message_id().as_ref().and_then(|id| id.as_str().parse().ok());
        let (id, ledger) = (id.unwrap_or(usize::MAX), ledger.clone());
        let Some(capacity) = capacity else {
            ledger.arrive(id);
            continue;
        };
        // Each event's end is fixed when it comes, so a timer that fires late costs no capacity.
        busy_until = busy_until.max(Instant::now()) + Duration::from_secs(1) / capacity;
        work.spawn(async move {
            sleep_until(busy_until).await;
            ledger.arrive(id);
            delivery.ack(BasicAckOptions::default()).await
        });
        while work.try_join_next().is_some() {}
    }
    Ok(())
}
