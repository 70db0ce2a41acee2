//! A model of RabbitMQ as `lapin` shows it: confirms out of order, and returns on the wrong confirm.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use lapin::BasicProperties;
use lapin::types::ShortString;
use tokio::time::{Instant, sleep};

use super::dice::{Dice, Nature};
use crate::relay::flow::ports::{Broker, Confirm, Destination, Failure};

pub const MAX_BODY_BYTES: usize = 100;
pub const CHANNELS: usize = 2046;

/// Exchanges, by what is wrong with them. Any other name works.
pub const MISSING: &str = "missing";
pub const UNBOUND: &str = "unbound";
pub const SILENT: &str = "silent";
/// Feeds the queue, and a second one that nacks while `is_full`.
pub const SHARED: &str = "shared";

#[derive(Default)]
pub struct Rabbit {
    /// What the queue took, in order, with its copies.
    pub taken: RefCell<Vec<(u64, Instant)>>,
    pub publishes: Cell<usize>,
    pub is_full: Cell<bool>,
    pub is_alarmed: Cell<bool>,
    confirmed: RefCell<BTreeSet<u64>>,
}

impl Rabbit {
    pub fn has_confirmed(&self, sequence: u64) -> bool {
        self.confirmed.borrow().contains(&sequence)
    }
}

pub struct ModelBroker {
    pub rabbit: Rc<Rabbit>,
    pub dice: Rc<Dice>,
    pub is_connected: Cell<bool>,
}

#[derive(Default)]
pub struct ModelChannel {
    failure: RefCell<Option<Failure>>,
    returns: RefCell<VecDeque<ShortString>>,
}

impl Broker for ModelBroker {
    type Channel = ModelChannel;

    fn is_connected(&self) -> bool {
        self.is_connected.get()
    }

    fn is_blocked(&self) -> bool {
        self.rabbit.is_alarmed.get()
    }

    fn frame_bytes(&self) -> usize {
        131_072
    }

    async fn take_channel(&self) -> Result<ModelChannel, Failure> {
        if self.is_connected() { Ok(ModelChannel::default()) } else { Err(Failure::Other("closed".into())) }
    }

    fn put_back(&self, _channel: ModelChannel) {}

    async fn publish(
        &self,
        channel: &ModelChannel,
        to: &Destination,
        body: &[u8],
        properties: BasicProperties,
    ) -> Result<Confirm, Failure> {
        let Self { rabbit, dice, .. } = self;
        let (id, exchange) = (properties.message_id().clone().unwrap(), to.exchange.as_str());
        let sequence: u64 = id.as_str().parse().unwrap();
        if channel.failure.borrow().is_some() {
            return Err(Failure::Other("invalid channel state".into()));
        }
        rabbit.publishes.set(rabbit.publishes.get() + 1);
        let is_returned = exchange == UNBOUND || body[0] == Nature::Unroutable as u8 || dice.mishap(0.05);
        let is_nacked = !is_returned && dice.mishap(0.05);
        if exchange == MISSING {
            channel.failure.replace(Some(Failure::Other("NOT_FOUND".into())));
        } else if body.len() > MAX_BODY_BYTES || body[0] == Nature::ClosesChannel as u8 {
            channel.failure.replace(Some(Failure::BadMessage("PRECONDITION_FAILED".into())));
        } else if exchange == SILENT || dice.mishap(0.002) {
            return std::future::pending().await;
        } else if !is_returned && !is_nacked {
            rabbit.taken.borrow_mut().push((sequence, Instant::now()));
        }
        if is_returned {
            sleep(dice.millis(0..2)).await;
            channel.returns.borrow_mut().push_back(id);
        }
        sleep(dice.millis(2..6)).await;
        while self.is_blocked() && self.is_connected() {
            sleep(Duration::from_millis(100)).await;
        }
        if !self.is_connected() {
            return Err(Failure::Other("connection reset".into()));
        }
        if let Some(failure) = channel.failure.borrow().clone() {
            return Err(failure);
        }
        let is_ack = !(is_nacked || exchange == SHARED && rabbit.is_full.get());
        if is_ack && !is_returned {
            rabbit.confirmed.borrow_mut().insert(sequence);
        }
        Ok(Confirm { is_ack, returned: channel.returns.borrow_mut().pop_front() })
    }
}
