//! A model of JetStream's pull consumers: redeliveries go first, and unacked events are limited.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use async_nats::HeaderMap;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::dice::{Dice, Nature};
use super::rabbit::{MAX_BODY_BYTES, Rabbit};
use crate::relay::event::Event;
use crate::relay::flow::ports::{Answer, Arrival, Consumer, Delivery, Kind, Obstacle, Pull, Standing};

pub const ACK_WAIT: Duration = Duration::from_secs(30);
const ROUND_TRIP: Duration = Duration::from_millis(1);

/// One event type.
pub struct Log {
    pub state: RefCell<State>,
    changed: Notify,
}

pub struct State {
    /// Never delivered: each event's sequence and nature.
    fresh: VecDeque<(u64, Nature)>,
    pub unacked: BTreeMap<u64, Unacked>,
    pub max_unacked: u64,
    pub max_batch: usize,
    pub deliveries: usize,
    pub filled_requests: usize,
}

pub struct Unacked {
    nature: Nature,
    deliveries: u32,
    due: Instant,
}

impl Log {
    pub fn new() -> Rc<Self> {
        let state = State {
            fresh: VecDeque::new(),
            unacked: BTreeMap::new(),
            max_unacked: 1000,
            max_batch: usize::MAX,
            deliveries: 0,
            filled_requests: 0,
        };
        Rc::new(Self { state: RefCell::new(state), changed: Notify::new() })
    }

    pub fn append(&self, sequence: u64, nature: Nature) {
        self.state.borrow_mut().fresh.push_back((sequence, nature));
        self.changed.notify_waiters();
    }

    /// The natures of the events that were never acked.
    pub fn left(&self) -> Vec<Nature> {
        let state = self.state.borrow();
        state.unacked.values().map(|it| it.nature).chain(state.fresh.iter().map(|it| it.1)).collect()
    }
}

impl State {
    fn deliver(&mut self) -> Option<Delivery> {
        let now = Instant::now();
        let sequence = match self.unacked.iter().find(|(_, event)| event.due <= now) {
            Some((&sequence, _)) => sequence,
            None if self.unacked.len() as u64 >= self.max_unacked => return None,
            None => {
                let (sequence, nature) = self.fresh.pop_front()?;
                self.unacked.insert(sequence, Unacked { nature, deliveries: 0, due: now });
                sequence
            }
        };
        let stored = self.unacked.get_mut(&sequence)?;
        (stored.deliveries, stored.due) = (stored.deliveries + 1, now + ACK_WAIT);
        self.deliveries += 1;
        let bytes = if stored.nature == Nature::TooLarge { MAX_BODY_BYTES + 1 } else { 8 };
        let headers = (stored.nature == Nature::LongHeaderName).then(|| {
            let mut headers = HeaderMap::new();
            headers.insert("x".repeat(256).as_str(), "");
            headers
        });
        let event = Event {
            id: sequence.to_string().into(),
            body: vec![stored.nature as u8; bytes].into(),
            headers,
            reply: "ack".into(),
            delivery: stored.deliveries,
            backlog: self.fresh.len() as u64,
        };
        let kind = if stored.nature == Nature::Notice { Kind::Notice } else { Kind::Event };
        Some(Delivery { event, sequence, kind })
    }
}

pub struct ModelConsumer {
    pub log: Rc<Log>,
    pub rabbit: Rc<Rabbit>,
    pub dice: Rc<Dice>,
    pub request: Option<Request>,
}

pub struct Request {
    pull: Pull,
    sent_at: Instant,
    delivered: usize,
}

impl Consumer for ModelConsumer {
    async fn inspect(&mut self) -> Result<Standing, Obstacle> {
        sleep(ROUND_TRIP).await;
        if self.dice.mishap(0.2) {
            return Err(Obstacle::Passing("no leader".into()));
        }
        let state = self.log.state.borrow();
        Ok(Standing {
            backlog: state.fresh.len() as u64,
            unacked: state.unacked.len() as u64,
            max_unacked: state.max_unacked,
            max_batch: state.max_batch,
            max_wait: Duration::MAX,
            ack_wait: ACK_WAIT,
            unreadable: None,
        })
    }

    /// The worst case: what was lost waits for its ack deadline.
    async fn recover(&mut self, _held: &[u64]) {}

    async fn raise_max_unacked(&mut self, to: u64) -> Result<(), Obstacle> {
        self.log.state.borrow_mut().max_unacked = to;
        Ok(())
    }

    async fn pull(&mut self, pull: Pull) -> Result<(), Obstacle> {
        assert!((1..=self.log.state.borrow().max_batch).contains(&pull.batch), "{pull:?}");
        let is_lost = self.dice.mishap(0.01);
        self.request = Some(Request { pull, sent_at: Instant::now(), delivered: 0 }).filter(|_| !is_lost);
        Ok(())
    }

    async fn next(&mut self) -> Arrival {
        let Some(request) = &mut self.request else { return std::future::pending().await };
        sleep_until(request.sent_at + ROUND_TRIP).await;
        let expires_at = request.sent_at + request.pull.expires.unwrap_or_default();
        let last = loop {
            let delivery = self.log.state.borrow_mut().deliver();
            if let Some(delivery) = delivery {
                if self.dice.mishap(0.01) {
                    break Arrival::Reconnected;
                }
                self.log.state.borrow_mut().filled_requests += usize::from(request.delivered == 0);
                request.delivered += 1;
                if request.delivered < request.pull.batch {
                    return Arrival::Delivery(delivery);
                }
                break Arrival::Delivery(delivery);
            }
            if self.dice.mishap(0.02) {
                break Arrival::Failure("409 Leadership Change".into());
            }
            if Instant::now() >= expires_at || (request.pull.ends_early && request.delivered > 0) {
                break Arrival::End;
            }
            let due = self.log.state.borrow().unacked.values().map(|event| event.due).min();
            tokio::select! {
                biased;
                () = self.log.changed.notified() => {}
                () = sleep_until(due.map_or(expires_at, |due| due.min(expires_at))) => {}
            }
        };
        self.request = None;
        last
    }

    async fn answer(&self, delivery: &Delivery, answer: Answer) {
        let sequence = delivery.sequence;
        if answer == Answer::Ack && delivery.kind != Kind::Notice {
            assert!(self.rabbit.has_confirmed(sequence), "event {sequence} was acked without a confirm");
        }
        if self.dice.mishap(0.02) {
            return;
        }
        let unacked = &mut self.log.state.borrow_mut().unacked;
        let delay = match answer {
            Answer::Ack | Answer::HandBack => Duration::ZERO,
            Answer::RetryAfter(delay) => delay,
            Answer::Progress => ACK_WAIT,
        };
        if answer == Answer::Ack {
            unacked.remove(&sequence);
        } else if let Some(event) = unacked.get_mut(&sequence) {
            event.due = Instant::now() + delay;
        }
        self.log.changed.notify_waiters();
    }

    async fn close(&mut self) -> Vec<Delivery> {
        Vec::new()
    }
}
