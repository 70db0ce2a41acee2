//! One event type's durable consumer, and the events of it that this replica has in hand.
//!
//! The client's own fetch subscribes anew each time, and drops an event that arrives just after it
//! gave up, which then waits out the ack deadline. A feed keeps one inbox, so nothing falls between.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use async_nats::connection::State;
use async_nats::jetstream::{self, AckKind};
use async_nats::{Message, StatusCode, Subject, Subscriber};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::event::Event;
use super::source::Source;
use super::subject::consumer_name;

/// How long the request of an idle type stays open. A thousand of them cost 67 requests a second.
const IDLE_REQUEST: Duration = Duration::from_secs(15);
/// How long a fetch waits when another replica has just taken the last events. A busy server lets a
/// short request expire half filled, so within these bounds it gets half of the last round trip.
const SHORTEST_FETCH: Duration = Duration::from_millis(25);
const LONGEST_FETCH: Duration = Duration::from_millis(500);
/// NATS 2.9 may drop an expired request without a word, so each has a deadline here too.
const ANSWER_GRACE: Duration = Duration::from_secs(1);
/// Progress is reported this often per ack deadline, so that one late report does no harm.
const REPORTS_PER_DEADLINE: u32 = 3;

pub struct Feed {
    source: Arc<Source>,
    subject: String,
    next_api: Subject,
    inbox: String,
    deliveries: Subscriber,
    requests: u64,
    has_consumer: bool,
    hand: VecDeque<Event>,
    /// Events left in the log, as of the last news.
    backlog: u64,
    last_fetch_took: Duration,
    report_at: Instant,
}

impl Feed {
    pub async fn open(source: Arc<Source>, subject: String) -> anyhow::Result<Self> {
        let consumer = consumer_name(&source.settings.consumer_prefix, &subject);
        let next_api = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", source.settings.stream).into();
        let inbox = source.client.new_inbox();
        let deliveries = source.client.subscribe(format!("{inbox}.*")).await?;
        Ok(Self {
            source,
            subject,
            next_api,
            inbox,
            deliveries,
            requests: 0,
            has_consumer: false,
            hand: VecDeque::new(),
            backlog: 0,
            last_fetch_took: Duration::ZERO,
            report_at: Instant::now(),
        })
    }

    /// How many events are known to wait, in hand or in the log.
    pub fn available(&self) -> u64 {
        self.backlog.saturating_add(self.hand.len() as u64)
    }

    /// Waits for the type's next event, and returns without one from time to time.
    pub async fn wait_for_event(&mut self) -> anyhow::Result<()> {
        let mut connected = self.source.connected.clone();
        connected.mark_unchanged();
        if self.source.client.connection_state() != State::Connected {
            _ = timeout(IDLE_REQUEST, connected.changed()).await;
            return Ok(());
        }
        if !self.has_consumer {
            self.backlog = self.source.ensure_consumer(&self.subject).await?;
            self.has_consumer = true;
            return Ok(());
        }
        tokio::select! {
            answered = self.request(1, IDLE_REQUEST, false) => self.has_consumer = answered.is_ok(),
            _ = connected.changed() => {}
        }
        Ok(())
    }

    /// Takes up to `permits` events without waiting for new ones. Report on them with [`Self::meanwhile`].
    pub async fn fetch(&mut self, permits: usize) -> Vec<Event> {
        if self.hand.len() < permits && self.backlog > 0 {
            // If the fetch fails, the wait for an event that follows finds out why.
            self.backlog = 0;
            let started = Instant::now();
            let expires = (self.last_fetch_took / 2).clamp(SHORTEST_FETCH, LONGEST_FETCH);
            _ = self.request(permits, expires, true).await;
            self.last_fetch_took = started.elapsed();
        }
        self.hand.drain(..permits.min(self.hand.len())).collect()
    }

    /// Runs `work`, and keeps the ack deadline away from `taken` and from what is in hand.
    pub async fn meanwhile<T>(&mut self, taken: &[Event], work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                _ = self.next_status(taken) => {}
            }
        }
    }

    pub async fn answer(&self, event: &Event, answer: AckKind) {
        // An ack that is lost makes a duplicate, which the guarantee allows.
        _ = self.source.client.publish(event.reply.clone(), answer.into()).await;
    }

    /// Stops deliveries, and returns what is in hand to the log for another replica.
    pub async fn close(mut self) {
        if self.deliveries.drain().await.is_ok() {
            while let Ok(Some(message)) = timeout(ANSWER_GRACE, self.deliveries.next()).await {
                self.receive(message, &[]);
            }
        }
        for event in &self.hand {
            self.answer(event, AckKind::Nak(None)).await;
        }
    }

    /// Asks for events until `fill_to` are in hand or the server ends the request.
    async fn request(&mut self, fill_to: usize, expires: Duration, no_wait: bool) -> anyhow::Result<()> {
        self.requests += 1;
        let reply = format!("{}.{}", self.inbox, self.requests);
        let batch = fill_to.saturating_sub(self.hand.len());
        let body = json!({ "batch": batch, "expires": expires.as_nanos(), "no_wait": no_wait }).to_string();
        self.source.client.publish_with_reply(self.next_api.clone(), reply.clone(), body.into()).await?;
        let mut silence = pin!(sleep(expires + ANSWER_GRACE));
        while self.hand.len() < fill_to {
            let status = tokio::select! {
                biased;
                status = self.next_status(&[]) => status,
                () = &mut silence => bail!("no answer"),
            };
            match status.filter(|status| *status.subject == reply).and_then(|message| message.status) {
                Some(StatusCode::NOT_FOUND | StatusCode::TIMEOUT) => break,
                Some(status) => {
                    // The consumer is gone, or has a new leader. Asking again at once could spin.
                    self.meanwhile(&[], sleep(if no_wait { Duration::ZERO } else { ANSWER_GRACE })).await;
                    bail!("status {status}");
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Takes one step: an event into the hand, a report of progress, or a status, which it returns.
    async fn next_status(&mut self, taken: &[Event]) -> Option<Message> {
        let is_holding = !(taken.is_empty() && self.hand.is_empty());
        tokio::select! {
            Some(message) = self.deliveries.next() => return self.receive(message, taken),
            () = sleep_until(self.report_at), if is_holding => {}
            else => std::future::pending().await,
        }
        for event in taken.iter().chain(&self.hand) {
            self.answer(event, AckKind::Progress).await;
        }
        self.schedule_report();
        None
    }

    fn receive(&mut self, message: Message, taken: &[Event]) -> Option<Message> {
        // A status has no reply subject. An event has one, whatever its publisher put in its headers.
        if message.reply.is_none() {
            return Some(message);
        }
        let event =
            Event::from_delivery(jetstream::Message { message, context: self.source.context.clone() })?;
        if taken.is_empty() && self.hand.is_empty() {
            self.schedule_report();
        }
        self.backlog = event.backlog;
        self.hand.push_back(event);
        None
    }

    fn schedule_report(&mut self) {
        self.report_at = Instant::now() + self.source.settings.ack_wait / REPORTS_PER_DEADLINE;
    }
}
