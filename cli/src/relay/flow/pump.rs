//! Moves one event type: permits, then the fetch, then the confirms, then the acks.

use std::pin::pin;
use std::time::Duration;

use tidegate::{OwnedPermit, Priority};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::depths::Depths;
use super::feed::Feed;
use super::gate::{Gate, LinkState, Turn, link_becomes};
use super::health::{Health, Topic};
use super::pace::{LONGEST_REDELIVERY_DELAY, Pace, RefusalBudget, redelivery_delay};
use super::ports::{Answer, Broker, Consumer, Delivery, Destination, Kind, Obstacle, Standing};
use super::publisher::{Batch, Fault, Outcome};
use crate::relay::retry::Backoff;
use crate::relay::tally::Tally;

/// A batch that has waited this long for its confirms leaves the window to the types that go elsewhere.
const OVERDUE: Duration = Duration::from_secs(1);
/// An election or a restart of the log is no news for each type, unless it outlasts this.
const PASSING_FOR: Duration = Duration::from_secs(10);
/// How soon a consumer is looked at when it withholds events: if some are refused, and otherwise.
const URGENT_DOUBT: Duration = Duration::from_millis(250);
const DOUBT: Duration = Duration::from_secs(15);
/// Bad events stay unacked, so JetStream's default limit on those is doubled as they need it, up to what
/// the budget for refusals can retry. A lower limit was chosen by somebody, and stays.
const RAISED_MAX_UNACKED: std::ops::Range<u64> = 1000..8000;

/// The two steps of a shutdown.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Fetch nothing more.
    pub drain: CancellationToken,
    /// Wait for no more confirms.
    pub abandon: CancellationToken,
}

/// What the pumps of a relay have in common.
pub struct Shared {
    pub depths: Depths,
    pub budget: RefusalBudget,
    pub shutdown: Shutdown,
}

pub struct Pump<C, B> {
    feed: Feed<C>,
    gate: Gate<B>,
    pace: Pace,
    health: Health,
    destination: Destination,
    priority: Priority,
    tally: Tally,
    depths: Depths,
    shutdown: Shutdown,
    /// For a consumer that cannot be used, and since when.
    backoff: Backoff,
    obstructed_at: Option<Instant>,
    /// Then only a request can show that the consumer works again.
    has_failed_request: bool,
}

impl<C: Consumer, B: Broker> Pump<C, B> {
    /// `seed` is for jitter.
    pub fn new(
        consumer: C,
        gate: Gate<B>,
        to: Destination,
        tally: Tally,
        shared: &Shared,
        seed: u64,
    ) -> Self {
        Self {
            feed: Feed::new(consumer, seed),
            priority: gate.class.priority(),
            gate,
            pace: Pace::new(&shared.budget, Backoff::seeded(seed)),
            health: Health::new(to.subject.as_str(), tally.stuck_types.clone()),
            destination: to,
            tally,
            depths: shared.depths.clone(),
            shutdown: shared.shutdown.clone(),
            backoff: Backoff::seeded(seed),
            obstructed_at: None,
            has_failed_request: false,
        }
    }

    pub async fn run(mut self) {
        let (drain, mut link) = (self.shutdown.drain.clone(), self.gate.link.clone());
        loop {
            tokio::select! {
                biased;
                () = drain.cancelled() => break,
                () = link_becomes(&mut link, LinkState::is_lost) => {
                    let is_back = link_becomes(&mut link, |link| !link.is_lost());
                    self.feed.stand_aside(drain.run_until_cancelled(is_back)).await;
                }
                turn = self.wait_for_turn() => self.move_batch(turn).await,
            }
        }
        self.feed.close().await;
    }

    async fn wait_for_turn(&mut self) -> Turn<B> {
        self.feed.meanwhile(&[], self.pace.rest(&self.depths)).await;
        loop {
            if self.pace.fault().is_none() {
                self.health.clear(|topic| matches!(topic, Topic::Refused(_)));
            }
            let checked = match self.feed.take_failure() {
                Some(obstacle) => {
                    self.has_failed_request = true;
                    Err(obstacle)
                }
                None if self.feed.needs_inspection() => self.inspect().await,
                None if self.feed.available() > 0 => break,
                None => {
                    if self.feed.wait_for_event().await {
                        self.consumer_works();
                    }
                    Ok(())
                }
            };
            if let Err(obstacle) = checked {
                self.report(obstacle);
                self.feed.stand_aside(sleep(self.backoff.next_pause())).await;
            }
        }
        let (known, most) = (self.feed.available(), self.pace.batch_limit(self.feed.largest_in_hand()));
        self.feed.meanwhile(&[], self.gate.turn(known, most, &self.depths)).await
    }

    async fn inspect(&mut self) -> Result<(), Obstacle> {
        let Standing { backlog, unacked, max_unacked, unreadable, .. } = self.feed.inspect().await?;
        if !self.has_failed_request {
            self.consumer_works();
        }
        let is_full = backlog > 0 && unacked >= max_unacked;
        let has_bad_events = unreadable.is_some() || self.pace.fault() == Some(Fault::Event);
        if unreadable.is_some() || is_full {
            self.feed.inspect_within(DOUBT);
        }
        self.health.set(Topic::Unreadable, unreadable);
        if is_full && has_bad_events && RAISED_MAX_UNACKED.contains(&max_unacked) {
            // The server or the stream may forbid it, and then the limit is reported as it is.
            if self.feed.raise_max_unacked(2 * max_unacked).await.is_ok() {
                return Ok(());
            }
        }
        let cause = (is_full && (has_bad_events || self.pace.fault().is_some())).then(|| {
            format!(
                "its consumer's max_ack_pending of {max_unacked} is reached, so later events wait as well"
            )
        });
        self.health.set(Topic::TooManyUnacked, cause);
        Ok(())
    }

    fn report(&mut self, obstacle: Obstacle) {
        let since = *self.obstructed_at.get_or_insert_with(Instant::now);
        match obstacle {
            Obstacle::Passing(_) if since.elapsed() < PASSING_FOR => {}
            Obstacle::Passing(cause) | Obstacle::Lasting(cause) => self.health.note(Topic::Consumer, cause),
        }
    }

    fn consumer_works(&mut self) {
        self.has_failed_request = false;
        if self.obstructed_at.take().is_some() {
            self.backoff.reset();
            self.health.set(Topic::Consumer, None);
        }
    }

    async fn move_batch(&mut self, Turn { mut permits, mut places, publisher }: Turn<B>) {
        let fetched = self.feed.fetch(permits.len() as usize).await;
        let events = self.sift(fetched).await;
        places.fill(events.len());
        if self.pace.is_backing_off() {
            events.iter().filter_map(|_| permits.start()).for_each(OwnedPermit::ignore);
        }
        let permits = Some(permits).filter(|_| !self.pace.is_backing_off());
        let batch = Batch { events: &events, to: &self.destination, priority: self.priority, permits };
        let (sent_at, mut outcomes) = (Instant::now(), Vec::new());
        let publishing = async {
            let mut publishing = pin!(publisher.publish(batch, &mut outcomes));
            let is_overdue = timeout(OVERDUE, &mut publishing).await.is_err();
            drop(places);
            if is_overdue {
                publishing.await;
            }
        };
        self.feed.meanwhile(&events, self.shutdown.abandon.run_until_cancelled(publishing)).await;
        outcomes.resize(events.len(), Outcome::Interrupted);
        for (delivery, outcome) in events.iter().zip(&outcomes) {
            self.settle(delivery, outcome).await;
        }
        self.pace.learn(&events, &outcomes, sent_at);
        if self.feed.came_short() {
            self.feed.inspect_within(if self.pace.fault().is_some() { URGENT_DOUBT } else { DOUBT });
        }
    }

    /// Answers for the deliveries that are not to be published, and returns the others.
    async fn sift(&mut self, fetched: Vec<Delivery>) -> Vec<Delivery> {
        // A publisher may send such an event too, so only the consumer's settings can tell.
        let has_bodiless = fetched.iter().any(|delivery| delivery.kind == Kind::Bodiless);
        let is_trusted = !has_bodiless || self.feed.inspect().await.is_ok();
        if is_trusted && !fetched.is_empty() {
            self.consumer_works();
        }
        let mut events = Vec::with_capacity(fetched.len());
        for delivery in fetched {
            match delivery.kind {
                Kind::Bodiless if !is_trusted => self.feed.answer(&delivery, Answer::HandBack).await,
                Kind::Event | Kind::Bodiless => events.push(delivery),
                Kind::LiveNotice => {
                    self.feed.answer(&delivery, Answer::RetryAfter(LONGEST_REDELIVERY_DELAY)).await
                }
                Kind::Notice => {
                    self.feed.answer(&delivery, Answer::Ack).await;
                    self.tally.skipped.increment(1);
                }
            }
        }
        events
    }

    async fn settle(&mut self, delivery: &Delivery, outcome: &Outcome) {
        let (answer, counter) = match outcome {
            Outcome::Confirmed => (Answer::Ack, &self.tally.confirmed),
            Outcome::Interrupted => (Answer::HandBack, &self.tally.interrupted),
            Outcome::Refused(fault, cause) => {
                if !self.health.has(Topic::Refused(*fault)) {
                    let cause = format!("{cause} (first at sequence {})", delivery.sequence);
                    self.health.note(Topic::Refused(*fault), cause);
                }
                (Answer::RetryAfter(redelivery_delay(*fault, delivery.event.delivery)), &self.tally.refused)
            }
        };
        counter.increment(1);
        self.feed.answer(delivery, answer).await;
    }
}
