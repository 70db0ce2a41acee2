//! What the pump needs of each broker.

use std::time::Duration;

use lapin::BasicProperties;
use lapin::types::ShortString;

use crate::relay::event::Event;

/// One event type's durable consumer in the log.
pub trait Consumer {
    /// Creates the consumer unless it exists, and reads its state.
    async fn inspect(&mut self) -> Result<Standing, Obstacle>;
    /// After a request was cut off: has the events sent again that were lost on the way, but for `held`.
    async fn recover(&mut self, held: &[u64]);
    async fn raise_max_unacked(&mut self, to: u64) -> Result<(), Obstacle>;
    /// Opens a request. The end of an earlier one is no longer reported, though its events are.
    async fn pull(&mut self, pull: Pull) -> Result<(), Obstacle>;
    /// Cancel-safe.
    async fn next(&mut self) -> Arrival;
    /// An answer that is lost makes a duplicate, which the guarantee allows.
    async fn answer(&self, delivery: &Delivery, answer: Answer);
    /// Stops deliveries, and returns those that were still on their way.
    async fn close(&mut self) -> Vec<Delivery>;
}

#[derive(Clone, Debug)]
pub struct Standing {
    /// Events that were never delivered.
    pub backlog: u64,
    pub unacked: u64,
    /// With this many unacked, the log sends only those again.
    pub max_unacked: u64,
    /// The limits on one request.
    pub max_batch: usize,
    pub max_wait: Duration,
    pub ack_wait: Duration,
    /// Why some event of this type cannot be received.
    pub unreadable: Option<String>,
}

/// Why a consumer cannot be used.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// As during an election.
    Passing(String),
    /// A setting or a right, which somebody has to change.
    Lasting(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Pull {
    pub batch: usize,
    /// Whether the request ends as soon as the log has no more.
    pub ends_early: bool,
    pub expires: Option<Duration>,
}

pub enum Arrival {
    Delivery(Delivery),
    /// The open request has ended in the ordinary way.
    End,
    /// The server ended it, with this status.
    Failure(String),
    /// The connection was lost, and whatever was on its way with it.
    Reconnected,
}

pub struct Delivery {
    pub event: Event,
    /// Its place in the stream.
    pub sequence: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Event,
    /// An event as a consumer with `headers_only` would send it.
    Bodiless,
    /// The server's own bookkeeping, to be acked and not relayed.
    Notice,
    /// The same, but an ack would delete it while the server still needs it.
    LiveNotice,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Ack,
    /// Deliver it again at once, to any replica.
    HandBack,
    RetryAfter(Duration),
    /// Start its ack deadline anew.
    Progress,
}

/// One publishing connection.
pub trait Broker {
    type Channel;

    fn is_connected(&self) -> bool;
    fn is_blocked(&self) -> bool;
    /// The largest frame that the broker takes.
    fn frame_bytes(&self) -> usize;
    async fn take_channel(&self) -> Result<Self::Channel, Failure>;
    /// Only for a channel with no confirm outstanding.
    fn put_back(&self, channel: Self::Channel);
    /// Publishes as mandatory, in the order of the first polls, and waits for the confirm.
    async fn publish(
        &self,
        channel: &Self::Channel,
        to: &Destination,
        body: &[u8],
        properties: BasicProperties,
    ) -> Result<Confirm, Failure>;
}

pub struct Destination {
    pub subject: ShortString,
    pub exchange: ShortString,
    pub routing_key: ShortString,
}

#[derive(Clone, Debug)]
pub struct Confirm {
    pub is_ack: bool,
    /// The id of an unroutable message of this channel. `lapin` gives each to the next confirm that
    /// completes, which need not be its own.
    pub returned: Option<ShortString>,
}

/// The end of a channel, in the broker's words.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Over one of the messages on it.
    BadMessage(String),
    Other(String),
}
