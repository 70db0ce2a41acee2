//! What a type's last batch means for its next: how large that may be, and when.
//!
//! The log sends refused events again ahead of later ones. So a type that paused for each would never get
//! to its good events, and it pauses only where retries do harm or exceed its share of a budget.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::depths::{Depths, READING_INTERVAL};
use super::ports::Delivery;
use super::publisher::{Fault, Outcome};
use crate::relay::retry::Backoff;

/// Enough to hide the round trips, and a quarter of what JetStream lets a consumer leave unacked.
pub const MAX_BATCH_EVENTS: usize = 256;
/// Large events make for smaller batches.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// Until a type has shown the size of its events.
const BLIND_BATCH_EVENTS: usize = 8;
/// What a relay spends on events that are refused, shared equally by the types that have some.
const REFUSALS_PER_SECOND: f64 = 500.0;
/// What a type may spend at once, beside a second of its share.
const FREE_REFUSALS: f64 = 64.0;
/// The longest that a repaired binding goes unnoticed by a type that is over its share.
const LONGEST_REST: Duration = Duration::from_secs(4);
/// A queue that only looks full, as it has no consumer, must not stop a type for good.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(45);
/// Far over the longest pause, or a refused event would always be next in line.
pub const LONGEST_REDELIVERY_DELAY: Duration = Duration::from_secs(30);
/// A refused event that has not come again by then was deleted, or taken by another replica.
const REFUSAL_MEMORY: Duration = Duration::from_secs(90);

/// Beside this one, each type with refused events holds the `Arc`, whose count is so how many share it.
#[derive(Default)]
pub struct RefusalBudget(Arc<()>);

pub struct Pace {
    budget: Weak<()>,
    batch_limit: usize,
    largest_bytes: Option<usize>,
    refused: Option<Refused>,
    backoff: Backoff,
    is_backing_off: bool,
    rest_until: Instant,
    /// When the last batch was sent, if it was nacked.
    nacked_at: Option<Instant>,
}

struct Refused {
    sequences: BTreeSet<u64>,
    last_fault: Fault,
    last_at: Instant,
    /// Refusals that the type may still spend. Negative when it has to rest.
    credit: f64,
    _share: Option<Arc<()>>,
}

impl Pace {
    pub fn new(budget: &RefusalBudget, backoff: Backoff) -> Self {
        Self {
            budget: Arc::downgrade(&budget.0),
            batch_limit: MAX_BATCH_EVENTS,
            largest_bytes: None,
            refused: None,
            backoff,
            is_backing_off: false,
            rest_until: Instant::now(),
            nacked_at: None,
        }
    }

    /// `in_hand` is the size of an event that is here already.
    pub fn batch_limit(&self, in_hand: Option<usize>) -> usize {
        let largest = self.largest_bytes.max(in_hand);
        let fitting = largest.map_or(BLIND_BATCH_EVENTS, |bytes| MAX_BATCH_BYTES / bytes.max(1));
        self.batch_limit.min(fitting).max(1)
    }

    pub fn is_backing_off(&self) -> bool {
        self.is_backing_off
    }

    /// The latest fault, while some event that was refused has not passed.
    pub fn fault(&mut self) -> Option<Fault> {
        self.refused.take_if(|refused| refused.last_at.elapsed() > REFUSAL_MEMORY);
        self.refused.as_ref().map(|refused| refused.last_fault)
    }

    /// Cancel-safe.
    pub async fn rest(&self, depths: &Depths) {
        if self.rest_until > Instant::now() {
            sleep_until(self.rest_until).await;
        }
        while let Some(sent_at) = self.nacked_at
            && sent_at.elapsed() < LONGEST_WAIT_FOR_ROOM
            && depths.any_full_since(sent_at)
        {
            sleep(READING_INTERVAL).await;
        }
    }

    pub fn learn(&mut self, events: &[Delivery], outcomes: &[Outcome], sent_at: Instant) {
        let Some(largest) = events.iter().map(|delivery| delivery.event.body.len()).max() else { return };
        self.largest_bytes = Some(largest);
        let (mut confirmed, mut faults) = (0, Vec::new());
        for (delivery, outcome) in events.iter().zip(outcomes) {
            match outcome {
                Outcome::Confirmed => {
                    confirmed += 1;
                    if let Some(refused) = &mut self.refused {
                        refused.sequences.remove(&delivery.sequence);
                    }
                }
                Outcome::Refused(fault, _) => faults.push((*fault, delivery.sequence)),
                Outcome::Interrupted => {}
            }
        }
        self.refused.take_if(|refused| refused.sequences.is_empty());
        let gravest = faults.iter().map(|(fault, _)| *fault).max();
        if confirmed == 0 && gravest.is_none() {
            return;
        }
        self.batch_limit = (2 * self.batch_limit).min(MAX_BATCH_EVENTS);
        self.nacked_at = faults.iter().any(|(fault, _)| *fault == Fault::Nacked).then_some(sent_at);
        if let Some(fault) = gravest {
            self.spend(fault, faults.iter().map(|(_, sequence)| *sequence), confirmed);
        }
        if gravest.is_some_and(Fault::stops_the_type) {
            (self.is_backing_off, self.batch_limit) = (true, 1);
            self.rest_until = Instant::now() + self.backoff.next_pause();
        } else if confirmed > 0 && std::mem::take(&mut self.is_backing_off) {
            self.backoff.reset();
        }
    }

    /// Each confirmed event pays for a refused one.
    fn spend(&mut self, fault: Fault, sequences: impl ExactSizeIterator<Item = u64>, confirmed: usize) {
        let now = Instant::now();
        let refused = self.refused.get_or_insert_with(|| Refused {
            sequences: BTreeSet::new(),
            last_fault: fault,
            last_at: now,
            credit: f64::INFINITY,
            _share: self.budget.upgrade(),
        });
        let sharers = self.budget.strong_count().saturating_sub(1).max(1);
        let rate = REFUSALS_PER_SECOND / sharers as f64;
        let earned = rate * (now - refused.last_at).as_secs_f64() + confirmed as f64;
        let credit = (refused.credit + earned).min(FREE_REFUSALS + rate) - sequences.len() as f64;
        refused.credit = credit.max(-rate * LONGEST_REST.as_secs_f64());
        refused.sequences.extend(sequences);
        (refused.last_fault, refused.last_at) = (fault, now);
        self.rest_until = now + Duration::from_secs_f64((-refused.credit / rate).max(0.0));
        self.batch_limit = self.batch_limit.min(refused.credit.max(rate / 4.0).max(1.0) as usize);
    }
}

/// Grows with each delivery, so that later events of the type get past one that is always refused.
pub fn redelivery_delay(fault: Fault, delivery: u32) -> Duration {
    let first = match fault {
        Fault::Event => LONGEST_REDELIVERY_DELAY,
        Fault::Unroutable => Duration::from_secs(1),
        Fault::Nacked | Fault::Destination => Duration::from_millis(100),
    };
    first.saturating_mul(2_u32.saturating_pow(delivery.saturating_sub(1))).min(LONGEST_REDELIVERY_DELAY)
}
