//! Moves one event type: permits, then the fetch, then the confirms, then the acks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::AckKind;
use tidegate::{Class, Reservation};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::event::Event;
use super::feed::Feed;
use super::link::{Link, UsableLink};
use super::publisher::{Destination, Outcome, Publisher};
use super::retry::Trouble;
use super::tally::Tally;

/// Batches under way at once, for each priority. This bounds the relay's memory and channels, and
/// how many permits can have been granted before the latest reading.
pub const SLOTS_PER_PRIORITY: usize = 32;
/// Enough to hide the round trips, and a quarter of what JetStream lets a consumer leave unacked.
const MAX_BATCH_EVENTS: usize = 256;
/// Large events make for smaller batches.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// After this long without a batch, what the last one showed of the destination is out of date.
const BATCH_MEMORY: Duration = Duration::from_secs(1);

/// The two steps of a shutdown.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Fetch nothing more.
    pub drain: CancellationToken,
    /// Wait for no more confirms.
    pub abandon: CancellationToken,
}

/// What a type must get past before it may fetch.
pub struct Gate {
    pub class: Class,
    /// Shared by the types of one priority, so that critical events never queue behind bulk ones.
    pub slots: Arc<Semaphore>,
    pub link: UsableLink,
}

struct Turn {
    permits: Reservation,
    link: Arc<Link>,
    _slot: OwnedSemaphorePermit,
}

impl Gate {
    /// Waits for a permit and hands it back: one that is kept through another wait goes stale, and
    /// a thousand stale permits are a flood.
    async fn opened(&self) {
        while let Err(rejected) = self.class.reserve(1, None).await {
            sleep(rejected.retry_after()).await;
        }
    }

    /// `None` once the relay is stopping.
    async fn turn(&mut self, wanted: u32) -> Option<Turn> {
        loop {
            self.link.wait_for(Option::is_some).await.ok()?;
            let slot = self.slots.clone().acquire_owned().await.ok()?;
            let Some(link) = self.link.borrow().clone() else { continue };
            if let Ok(permits) = self.class.try_reserve(wanted) {
                return Some(Turn { permits, link, _slot: slot });
            }
            drop(slot);
            self.opened().await;
        }
    }
}

pub struct Pump {
    feed: Feed,
    gate: Gate,
    destination: Destination,
    tally: Tally,
    shutdown: Shutdown,
    about: String,
    batch_limit: usize,
    last_batch_at: Instant,
    fetching: Trouble,
    publishing: Trouble,
}

impl Pump {
    pub fn new(feed: Feed, gate: Gate, destination: Destination, tally: Tally, shutdown: Shutdown) -> Self {
        let about = format!("event type {:?}", destination.subject.as_str());
        let (fetching, publishing) = (Trouble::none(), Trouble::none());
        Self {
            feed,
            gate,
            destination,
            tally,
            shutdown,
            about,
            batch_limit: 1,
            last_batch_at: Instant::now(),
            fetching,
            publishing,
        }
    }

    pub async fn run(mut self) {
        let drain = self.shutdown.drain.clone();
        while let Some(Some(turn)) = drain.run_until_cancelled(self.wait_for_turn()).await {
            self.move_batch(turn).await;
        }
        self.feed.close().await;
    }

    async fn wait_for_turn(&mut self) -> Option<Turn> {
        if self.publishing.is_ongoing() {
            self.feed.meanwhile(&[], self.publishing.backoff.pause()).await;
        }
        let was_idle = self.feed.available() == 0;
        while self.feed.available() == 0 {
            self.feed.meanwhile(&[], self.gate.opened()).await;
            match self.feed.wait_for_event().await {
                Ok(()) => self.fetching.end(&self.about),
                Err(error) => {
                    self.fetching.note(&self.about, format!("{error:#}"));
                    self.feed.meanwhile(&[], self.fetching.backoff.pause()).await;
                }
            }
        }
        if was_idle && self.last_batch_at.elapsed() > BATCH_MEMORY {
            self.batch_limit = 1;
        }
        let wanted = self.feed.available().min(self.batch_limit as u64) as u32;
        self.feed.meanwhile(&[], self.gate.turn(wanted)).await
    }

    async fn move_batch(&mut self, Turn { permits, link, _slot }: Turn) {
        let events = self.feed.fetch(permits.len() as usize).await;
        let is_retrying = self.publishing.is_ongoing();
        let publisher = Publisher { link: &link, destination: &self.destination, is_retrying };
        let publishing = self.shutdown.abandon.run_until_cancelled(publisher.publish(&events, permits));
        let outcomes = self.feed.meanwhile(&events, publishing).await;
        let outcomes = outcomes.unwrap_or_else(|| vec![Outcome::Interrupted; events.len()]);
        for (event, outcome) in events.iter().zip(&outcomes) {
            let answer = match outcome {
                Outcome::Confirmed => AckKind::Ack,
                Outcome::Refused(_) => AckKind::Nak(Some(event.redelivery_delay())),
                Outcome::Interrupted => AckKind::Nak(None),
            };
            self.feed.answer(event, answer).await;
            self.tally.count(outcome);
        }
        self.learn_from(&events, outcomes);
    }

    fn learn_from(&mut self, events: &[Event], outcomes: Vec<Outcome>) {
        let confirmed = outcomes.iter().filter(|outcome| **outcome == Outcome::Confirmed).count();
        let largest = events.iter().map(|event| event.body.len()).max().unwrap_or(0);
        // Doubling from one gives the readings time to show a campaign before it moves in bulk.
        self.batch_limit = (2 * confirmed).min(MAX_BATCH_BYTES / largest.max(1)).clamp(1, MAX_BATCH_EVENTS);
        self.last_batch_at = Instant::now();
        let refusal = outcomes.into_iter().find_map(|outcome| match outcome {
            Outcome::Refused(cause) => Some(cause),
            _ => None,
        });
        match refusal {
            Some(cause) => self.publishing.note(&self.about, cause),
            None if confirmed > 0 => self.publishing.end(&self.about),
            None => {}
        }
    }
}
