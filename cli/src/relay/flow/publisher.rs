//! Publishes a batch of one event type, and says of each event whether RabbitMQ has it.
//!
//! A batch has a channel to itself. An error that closes the channel then touches no other type, and a
//! returned message is one of this batch.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tidegate::{OwnedPermit, Priority, Reservation};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::ports::{Broker, Confirm, Delivery, Destination, Failure};

/// A queue that has lost its quorum never confirms, and must not hold a channel for ever.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a waiting batch looks at its connection.
const LINK_CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Confirmed,
    /// RabbitMQ does not want this event, for the reason given.
    Refused(Fault, String),
    /// The connection, the relay or the batch stopped first, which says nothing about the event.
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Of this event alone, such as its size.
    Event,
    /// Of the whole type as a rule, but an exchange may route by headers.
    Unroutable,
    /// A queue nacked it. Other queues may have taken it, and will take each retry too.
    Nacked,
    /// Of the exchange or its queues.
    Destination,
}

impl Fault {
    /// Whether the next event would fare no better.
    pub fn stops_the_type(self) -> bool {
        matches!(self, Self::Nacked | Self::Destination)
    }
}

impl Outcome {
    fn ends_the_batch(&self) -> bool {
        match self {
            Self::Confirmed => false,
            Self::Refused(fault, _) => fault.stops_the_type(),
            Self::Interrupted => true,
        }
    }
}

pub struct Publisher<B> {
    broker: B,
    /// An equal share for each priority, so that bulk events never take the last one.
    channels: [Semaphore; Priority::ALL.len()],
    /// The largest body that the broker has taken. It does not tell its limit.
    proven_bytes: AtomicUsize,
}

pub struct Batch<'a> {
    pub events: &'a [Delivery],
    pub to: &'a Destination,
    pub priority: Priority,
    /// One for each event. `None` for a type that is backing off by itself: more failures are no news, and
    /// counting them would let one full queue slow the types that go elsewhere.
    pub permits: Option<Reservation>,
}

/// What became of one publish.
#[derive(Clone)]
enum Reply {
    Confirm(Confirm),
    /// The channel was closed over a message, which may be another of the batch.
    BadMessage(String),
    Failed(String),
    /// It cannot be put into AMQP, and was not sent.
    Unfit(String),
    Interrupted,
}

impl<B: Broker> Publisher<B> {
    pub fn new(broker: B, channels: usize) -> Self {
        let channels = Priority::ALL.map(|_| Semaphore::new(channels / Priority::ALL.len()));
        Self { broker, channels, proven_bytes: AtomicUsize::new(0) }
    }

    pub fn broker(&self) -> &B {
        &self.broker
    }

    /// Pushes the events' outcomes, in order. If it stops early or is cancelled, the rest are interrupted.
    pub async fn publish(&self, mut batch: Batch<'_>, outcomes: &mut Vec<Outcome>) {
        let _channel = self.channels[batch.priority as usize].acquire().await;
        while let rest @ [_, ..] = &batch.events[outcomes.len()..] {
            // A bad message takes the others on its channel along, so one that may be too large goes alone.
            let proven = self.proven_bytes.load(Ordering::Relaxed);
            let count = rest.iter().take_while(|next| next.event.body.len() <= proven).count().max(1);
            let replies = self.attempt(&rest[..count], batch.to, &mut batch.permits).await;
            let hides_culprit =
                count > 1 && replies.iter().any(|reply| matches!(reply, Reply::BadMessage(_)));
            for (index, event) in rest[..count].iter().enumerate() {
                if hides_culprit && matches!(replies[index], Reply::BadMessage(_) | Reply::Failed(_)) {
                    let alone = self.attempt(&rest[index..=index], batch.to, &mut None).await;
                    outcomes.push(outcome(event, &alone[0], &alone, batch.to));
                } else {
                    outcomes.push(outcome(event, &replies[index], &replies, batch.to));
                }
            }
            if outcomes.iter().rev().take(count).any(Outcome::ends_the_batch) {
                return;
            }
        }
    }

    /// Sends `events` on one channel.
    async fn attempt(
        &self,
        events: &[Delivery],
        to: &Destination,
        permits: &mut Option<Reservation>,
    ) -> Vec<Reply> {
        let sending = async {
            let channel = match self.broker.take_channel().await {
                Ok(channel) => channel,
                Err(failure) => return vec![self.reply_to(failure); events.len()],
            };
            let mut start = || permits.as_mut().and_then(Reservation::start);
            let sends = events.iter().map(|event| measured(self.send(&channel, event, to), start()));
            let replies = join_all(sends).await;
            self.broker.put_back(channel);
            replies
        };
        tokio::select! {
            biased;
            replies = sending => replies,
            reply = self.give_up() => vec![reply; events.len()],
        }
    }

    async fn send(&self, channel: &B::Channel, Delivery { event, .. }: &Delivery, to: &Destination) -> Reply {
        match event.properties(&to.subject, self.broker.frame_bytes()) {
            Err(cause) => Reply::Unfit(cause),
            Ok(properties) => match self.broker.publish(channel, to, &event.body, properties).await {
                Err(failure) => self.reply_to(failure),
                Ok(confirm) => {
                    self.proven_bytes.fetch_max(event.body.len(), Ordering::Relaxed);
                    Reply::Confirm(confirm)
                }
            },
        }
    }

    fn reply_to(&self, failure: Failure) -> Reply {
        match failure {
            _ if !self.broker.is_connected() => Reply::Interrupted,
            Failure::BadMessage(cause) => Reply::BadMessage(cause),
            Failure::Other(cause) => Reply::Failed(cause),
        }
    }

    /// Time under an alarm does not count: the events are with the broker, and a retry would double them.
    async fn give_up(&self) -> Reply {
        let mut waited = Duration::ZERO;
        while waited < CONFIRM_TIMEOUT {
            sleep(LINK_CHECK_INTERVAL).await;
            if !self.broker.is_connected() {
                return Reply::Interrupted;
            }
            waited = if self.broker.is_blocked() { Duration::ZERO } else { waited + LINK_CHECK_INTERVAL };
        }
        Reply::Failed(format!("no confirm in {CONFIRM_TIMEOUT:?}, as when a queue has lost its quorum"))
    }
}

/// Tells the engine how `sending` went.
async fn measured(sending: impl Future<Output = Reply>, permit: Option<OwnedPermit>) -> Reply {
    let reply = sending.await;
    let Some(permit) = permit else { return reply };
    match reply {
        Reply::Confirm(Confirm { is_ack: true, returned: None }) => permit.success(),
        Reply::Confirm(Confirm { is_ack: false, .. }) => permit.overload(),
        _ => permit.ignore(),
    }
    reply
}

/// An ack counts only if the event is not among the channel's returns. All of those are known when this
/// ack carried none, or when every publish has its confirm.
fn outcome(Delivery { event, .. }: &Delivery, reply: &Reply, all: &[Reply], to: &Destination) -> Outcome {
    let returns_it =
        |other: &Reply| matches!(other, Reply::Confirm(it) if it.returned.as_ref() == Some(&event.id));
    let is_settled = |other: &Reply| matches!(other, Reply::Confirm(_) | Reply::Unfit(_));
    match reply {
        Reply::Confirm(Confirm { is_ack: false, .. }) => {
            Outcome::Refused(Fault::Nacked, "nacked by RabbitMQ, as when a queue is full".into())
        }
        Reply::Confirm(_) if all.iter().any(returns_it) => {
            let (exchange, key) = (to.exchange.as_str(), to.routing_key.as_str());
            let cause =
                format!("unroutable: no queue is bound to exchange {exchange:?} for routing key {key:?}");
            Outcome::Refused(Fault::Unroutable, cause)
        }
        Reply::Confirm(confirm) if confirm.returned.is_none() || all.iter().all(is_settled) => {
            Outcome::Confirmed
        }
        Reply::Confirm(_) | Reply::Interrupted => Outcome::Interrupted,
        Reply::BadMessage(cause) | Reply::Unfit(cause) => Outcome::Refused(Fault::Event, cause.clone()),
        Reply::Failed(cause) => Outcome::Refused(Fault::Destination, cause.clone()),
    }
}
