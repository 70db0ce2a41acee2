//! One event type's requests to the log, and the events of it that this replica has in hand.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::ports::{Answer, Arrival, Consumer, Delivery, Obstacle, Pull, Standing};

/// How long the request of an idle type stays open. A thousand of them cost 67 requests a second.
const IDLE_REQUEST: Duration = Duration::from_secs(15);
/// How long a fetch waits when another replica has just taken the last events. A busy server lets a
/// short request expire half filled, so within these bounds it gets half of the last round trip.
const SHORTEST_FETCH: Duration = Duration::from_millis(25);
const LONGEST_FETCH: Duration = Duration::from_millis(500);
/// A server may drop a request without a word, so each has a deadline here too.
const ANSWER_GRACE: Duration = Duration::from_secs(1);
/// Progress is reported at least this often per ack deadline, so that one late report does no harm.
const REPORTS_PER_DEADLINE: u32 = 3;
/// Somebody may change or pause a consumer at any time, so it is looked at this often at least.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(120);

pub struct Feed<C> {
    consumer: C,
    /// `None` until the consumer is known to be fit for use.
    standing: Option<Standing>,
    inspected_at: Instant,
    inspect_at: Instant,
    /// Events may have been sent that never came.
    was_cut_off: bool,
    /// Why the last request failed.
    failure: Option<Obstacle>,
    hand: VecDeque<Delivery>,
    /// Events left in the log, as of the last news.
    backlog: u64,
    /// The last fetch brought fewer events than the log was known to have.
    came_short: bool,
    last_fetch_took: Duration,
    report_every: Duration,
    report_at: Instant,
    /// From 0.5 to 1: shortens the intervals, so that the types do not act in step.
    jitter: f64,
}

impl<C: Consumer> Feed<C> {
    pub fn new(consumer: C, seed: u64) -> Self {
        let now = Instant::now();
        Self {
            consumer,
            standing: None,
            inspected_at: now,
            inspect_at: now,
            was_cut_off: false,
            failure: None,
            hand: VecDeque::new(),
            backlog: 0,
            came_short: false,
            last_fetch_took: Duration::ZERO,
            report_every: ANSWER_GRACE,
            report_at: now,
            jitter: 0.5 + (seed % 1000) as f64 / 2000.0,
        }
    }

    /// How many events are known to wait, in hand or in the log.
    pub fn available(&self) -> usize {
        usize::try_from(self.backlog).unwrap_or(usize::MAX).saturating_add(self.hand.len())
    }

    pub fn largest_in_hand(&self) -> Option<usize> {
        self.hand.iter().map(|delivery| delivery.event.body.len()).max()
    }

    pub fn needs_inspection(&self) -> bool {
        self.standing.is_none() || self.inspect_at <= Instant::now()
    }

    /// Has the consumer looked at once `interval` has passed since the last look.
    pub fn inspect_within(&mut self, interval: Duration) {
        self.inspect_at = self.inspect_at.min(self.inspected_at + interval);
    }

    pub fn came_short(&self) -> bool {
        self.came_short
    }

    pub fn take_failure(&mut self) -> Option<Obstacle> {
        self.failure.take()
    }

    pub async fn inspect(&mut self) -> Result<Standing, Obstacle> {
        self.standing = None;
        if self.was_cut_off {
            let held: Vec<u64> = self.hand.iter().map(|delivery| delivery.sequence).collect();
            self.consumer.recover(&held).await;
            self.was_cut_off = false;
        }
        let standing = self.consumer.inspect().await?;
        self.backlog = if standing.unacked < standing.max_unacked { standing.backlog } else { 0 };
        self.report_every = (standing.ack_wait / REPORTS_PER_DEADLINE).mul_f64(self.jitter);
        self.inspected_at = Instant::now();
        self.inspect_at = self.inspected_at + INSPECTION_INTERVAL.mul_f64(self.jitter);
        self.standing = Some(standing.clone());
        Ok(standing)
    }

    pub async fn raise_max_unacked(&mut self, to: u64) -> Result<(), Obstacle> {
        self.consumer.raise_max_unacked(to).await?;
        self.standing = None;
        Ok(())
    }

    /// Waits for the type's next event, and returns without one from time to time. False if the log
    /// did not answer as it should.
    pub async fn wait_for_event(&mut self) -> bool {
        let until_inspection = self.inspect_at.saturating_duration_since(Instant::now());
        let expires = Some(until_inspection.clamp(SHORTEST_FETCH, IDLE_REQUEST));
        self.request(Pull { batch: 1, ends_early: false, expires }).await;
        self.standing.is_some()
    }

    /// Takes up to `most` events without waiting for new ones. Report on them with [`Self::meanwhile`].
    pub async fn fetch(&mut self, most: usize) -> Vec<Delivery> {
        self.came_short = false;
        while self.hand.len() < most
            && let Some(standing) = &self.standing
        {
            // Events that this batch holds unacked count against the consumer's limit too.
            let room = usize::try_from(standing.max_unacked).unwrap_or(usize::MAX).min(most);
            let batch = room.saturating_sub(self.hand.len()).min(standing.max_batch);
            if batch == 0 {
                break;
            }
            let (started, had, promised) =
                (Instant::now(), self.hand.len(), std::mem::take(&mut self.backlog));
            // Without an expiry, a log that has nothing says so at once.
            let expires =
                (promised > 0).then(|| (self.last_fetch_took / 2).clamp(SHORTEST_FETCH, LONGEST_FETCH));
            self.request(Pull { batch, ends_early: true, expires }).await;
            self.last_fetch_took = started.elapsed();
            let got = self.hand.len() - had;
            self.came_short = got < batch && (got as u64) < promised;
            if got < batch || self.backlog == 0 {
                break;
            }
        }
        self.hand.drain(..most.min(self.hand.len())).collect()
    }

    /// Runs `work`, and keeps the ack deadline away from `taken` and from what is in hand.
    pub async fn meanwhile<T>(&mut self, taken: &[Delivery], work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                _ = self.step(taken) => {}
            }
        }
    }

    /// Runs `work`, and leaves to other replicas what is in hand and what still comes.
    pub async fn stand_aside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.hand_back().await;
            self.backlog = 0;
            tokio::select! {
                biased;
                result = &mut work => return result,
                _ = self.step(&[]) => {}
            }
        }
    }

    pub async fn answer(&self, delivery: &Delivery, answer: Answer) {
        self.consumer.answer(delivery, answer).await;
    }

    pub async fn close(mut self) {
        self.hand.extend(self.consumer.close().await);
        self.hand_back().await;
    }

    async fn hand_back(&mut self) {
        while let Some(delivery) = self.hand.front() {
            self.consumer.answer(delivery, Answer::HandBack).await;
            self.hand.pop_front();
        }
    }

    /// Returns when the request is filled or over. One that fails calls for an inspection.
    async fn request(&mut self, mut pull: Pull) {
        let Some(standing) = &self.standing else { return };
        pull.expires = pull.expires.map(|expires| expires.min(standing.max_wait));
        let filled = self.hand.len() + pull.batch;
        if let Err(obstacle) = self.consumer.pull(pull).await {
            (self.standing, self.failure) = (None, Some(obstacle));
            return;
        }
        let mut silence = pin!(sleep(pull.expires.unwrap_or_default() + ANSWER_GRACE));
        while self.hand.len() < filled {
            let arrival = tokio::select! {
                biased;
                arrival = self.step(&[]) => arrival,
                () = &mut silence => return self.standing = None,
            };
            match arrival {
                None | Some(Arrival::Delivery(_)) => {}
                Some(Arrival::End) => return,
                Some(Arrival::Reconnected) => return (self.standing, self.was_cut_off) = (None, true),
                Some(Arrival::Failure(status)) => {
                    return (self.standing, self.failure) = (None, Some(Obstacle::Passing(status)));
                }
            }
        }
    }

    /// Takes an event into the hand, or reports progress, or returns other news.
    async fn step(&mut self, taken: &[Delivery]) -> Option<Arrival> {
        let is_holding = !(taken.is_empty() && self.hand.is_empty());
        let arrival = tokio::select! {
            biased;
            () = sleep_until(self.report_at), if is_holding => {
                for delivery in taken.iter().chain(&self.hand) {
                    self.consumer.answer(delivery, Answer::Progress).await;
                }
                self.report_at = Instant::now() + self.report_every;
                return None;
            }
            arrival = self.consumer.next() => arrival,
        };
        let Arrival::Delivery(delivery) = arrival else { return Some(arrival) };
        if !is_holding {
            self.report_at = Instant::now() + self.report_every;
        }
        self.backlog = delivery.event.backlog;
        self.hand.push_back(delivery);
        None
    }
}
