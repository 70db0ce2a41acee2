//! Pulls one type's events from its durable consumer.
//!
//! The client's own fetch subscribes anew each time, and drops an event that arrives just after it
//! gave up, which then waits out the ack deadline. This keeps one inbox, so nothing falls between.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::{self, AckKind};
use async_nats::{Message, StatusCode, Subject, Subscriber};
use futures_util::StreamExt;
use metrics::Counter;
use serde_json::json;
use tidegate::Priority;
use tokio::sync::watch;
use tokio::time::timeout;

use super::connection::Connection;
use super::durable::{Durable, Info};
use super::recovery::{Stored, first_in};
use super::settings::StreamTraits;
use super::source::Source;
use crate::relay::event::{Event, message_id};
use crate::relay::flow::ports::{Answer, Arrival, Consumer, Delivery, Kind, Obstacle, Pull, Standing};

/// How long a closing inbox waits for a delivery that is on its way.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// A search for lost events reads this many from the oldest unacked, and as many after the last that came.
const SEARCH_EVENTS: usize = 256;
/// An unacked event may be with another replica and not lost, so that one gets this long to ack it.
const LOST_EVENT_DELAY: Duration = Duration::from_millis(200);
/// Each delivery of an unreadable event costs a connection.
const UNREADABLE_EVENT_DELAY: Duration = Duration::from_secs(30);

pub struct NatsConsumer {
    durable: Durable,
    priority: Priority,
    inbox: Inbox,
    next_api: Subject,
    requests: u64,
    last_sequence: u64,
    /// While there is one, the inbox is in quarantine.
    unreadable: Option<Stored>,
    unreadable_count: Counter,
}

struct Inbox {
    connection: Arc<Connection>,
    reconnects: watch::Receiver<()>,
    prefix: String,
    messages: Subscriber,
}

impl Inbox {
    async fn open(connection: Arc<Connection>) -> anyhow::Result<Self> {
        let (prefix, mut reconnects) = (connection.client.new_inbox(), connection.reconnects.clone());
        reconnects.mark_unchanged();
        let messages = connection.client.subscribe(format!("{prefix}.*")).await?;
        Ok(Self { connection, reconnects, prefix, messages })
    }
}

impl NatsConsumer {
    pub async fn open(
        source: Arc<Source>,
        subject: &str,
        priority: Priority,
        unreadable_count: Counter,
    ) -> anyhow::Result<Self> {
        let inbox = Inbox::open(source.deliveries(priority)).await?;
        let durable = Durable::new(source, subject);
        let next_api =
            format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", durable.source.settings().stream, durable.name).into();
        Ok(Self {
            durable,
            priority,
            inbox,
            next_api,
            requests: 0,
            last_sequence: 0,
            unreadable: None,
            unreadable_count,
        })
    }

    /// The type's events from the oldest unacked to the last delivered, as far as the search goes.
    async fn search(&self, info: &Info) -> Vec<Stored> {
        let Durable { source, subject, .. } = &self.durable;
        let (mut found, mut after) = (Vec::new(), 0);
        for start in [info.ack_floor.stream_seq, self.last_sequence] {
            after = start.max(after);
            for _ in 0..SEARCH_EVENTS {
                let Ok(Some(stored)) = first_in(source, subject, after + 1..=info.delivered.stream_seq).await
                else {
                    return found;
                };
                after = stored.sequence;
                // In quarantine events come one at a time, so this one took no other along.
                if stored.flaw.is_some() && self.unreadable.is_some() {
                    return vec![stored];
                }
                found.push(stored);
            }
        }
        found
    }

    /// Leaves the quarantine once the event that caused it is deleted.
    async fn review_quarantine(&mut self) {
        let Durable { source, subject, .. } = &self.durable;
        if let Some(Stored { sequence, .. }) = self.unreadable
            && let Ok(None) = first_in(source, subject, sequence..=sequence).await
        {
            let unacked = match self.durable.find().await {
                Ok(Some(info)) if info.num_ack_pending > 0 => self.search(&info).await,
                Ok(_) => Vec::new(),
                Err(_) => return,
            };
            if let Some(next) = unacked.into_iter().find(|stored| stored.flaw.is_some()) {
                self.unreadable = Some(next);
            } else if let Ok(inbox) = Inbox::open(source.deliveries(self.priority)).await {
                (self.inbox, self.unreadable) = (inbox, None);
            }
        }
    }

    /// `None` for the status of an earlier request.
    fn arrival(&mut self, message: Message) -> Option<Arrival> {
        // A status has no reply subject. An event has one, whatever its publisher put in its headers.
        if message.reply.is_some() {
            let delivery = self.delivery(message)?;
            self.last_sequence = self.last_sequence.max(delivery.sequence);
            return Some(Arrival::Delivery(delivery));
        }
        let request: u64 = message.subject.rsplit('.').next()?.parse().ok()?;
        Some(match message.status.filter(|_| request == self.requests)? {
            StatusCode::NOT_FOUND | StatusCode::TIMEOUT => Arrival::End,
            status => {
                let (name, text) = (&self.durable.name, message.description.unwrap_or_default());
                Arrival::Failure(format!("consumer {name:?} answers a fetch with {status} {text}"))
            }
        })
    }

    fn delivery(&self, message: Message) -> Option<Delivery> {
        let source = &self.durable.source;
        let kind = kind_of(&message, source.traits());
        let message = jetstream::Message { message, context: source.context.clone() };
        let (info, headers) = (message.info().ok()?, message.headers.as_ref());
        let sequence = info.stream_sequence;
        // The sequence alone repeats when the stream is made anew.
        let stored_at = info.published.unix_timestamp_nanos();
        let id = message_id(headers, info.stream, format_args!("{sequence}:{stored_at}"));
        let (delivery, backlog) = (u32::try_from(info.delivered).unwrap_or(u32::MAX), info.pending);
        let Message { payload, headers, reply, .. } = message.message;
        let event = Event { id, body: payload, headers, reply: reply?, delivery, backlog };
        Some(Delivery { event, sequence, kind })
    }

    async fn send_answer(&self, to: Subject, answer: AckKind) {
        _ = self.durable.source.control.client.publish(to, answer.into()).await;
    }
}

impl Consumer for NatsConsumer {
    async fn inspect(&mut self) -> Result<Standing, Obstacle> {
        let (source, connection) = (self.durable.source.clone(), self.inbox.connection.clone());
        tokio::join!(source.control.ready(), connection.ready());
        source.check_rights(&self.durable.name).await?;
        // New types share one line, in which the most important are first: the stream may allow few consumers.
        let line = if self.durable.was_seen() { &connection } else { &source.control };
        let _turn = line.lookups.acquire().await;
        self.review_quarantine().await;
        let mut standing = self.durable.ensure().await?;
        if let Some(Stored { sequence, flaw: Some(flaw), .. }) = self.unreadable {
            standing.max_batch = 1;
            standing.unreadable =
                Some(format!("the event at sequence {sequence} cannot be received, as it has {flaw}"));
        }
        Ok(standing)
    }

    async fn recover(&mut self, held: &[u64]) {
        let (source, connection) = (self.durable.source.clone(), self.inbox.connection.clone());
        source.control.ready().await;
        let _turn = connection.lookups.acquire().await;
        let info = match self.durable.find().await {
            Ok(Some(info)) if info.num_ack_pending > held.len() as u64 => info,
            _ => return,
        };
        let found = self.search(&info).await;
        if let Some(&stored) = found.iter().find(|stored| stored.flaw.is_some()) {
            self.unreadable_count.increment(1);
            if self.unreadable.is_none() {
                match async { Inbox::open(source.quarantine(&self.durable.subject).await?).await }.await {
                    Ok(inbox) => self.inbox = inbox,
                    Err(error) => tracing::warn!("cannot keep unreadable events apart: {error}"),
                }
            }
            self.unreadable = Some(stored);
        }
        let (stream, name, latest) =
            (&source.settings().stream, &self.durable.name, info.delivered.consumer_seq);
        for Stored { sequence, flaw, .. } in
            found.into_iter().filter(|stored| !held.contains(&stored.sequence))
        {
            // The server goes by the stream's sequence, and ignores this for an event that is acked.
            let subject = format!("$JS.ACK.{stream}.{name}.1.{sequence}.{latest}.0.0");
            let delay = if flaw.is_some() { UNREADABLE_EVENT_DELAY } else { LOST_EVENT_DELAY };
            self.send_answer(subject.into(), AckKind::Nak(Some(delay))).await;
        }
    }

    async fn raise_max_unacked(&mut self, to: u64) -> Result<(), Obstacle> {
        self.durable.raise_max_unacked(to).await
    }

    async fn pull(&mut self, Pull { batch, ends_early, expires }: Pull) -> Result<(), Obstacle> {
        self.durable.source.check_rights(&self.durable.name).await?;
        self.requests += 1;
        let reply = format!("{}.{}", self.inbox.prefix, self.requests);
        let expires = expires.unwrap_or_default().as_nanos();
        let body = json!({ "batch": batch, "expires": expires, "no_wait": ends_early }).to_string();
        let sent = self.inbox.connection.client.publish_with_reply(self.next_api.clone(), reply, body.into());
        sent.await.map_err(|error| Obstacle::Passing(error.to_string()))
    }

    async fn next(&mut self) -> Arrival {
        loop {
            let message = tokio::select! {
                biased;
                Some(message) = self.inbox.messages.next() => message,
                Ok(()) = self.inbox.reconnects.changed() => return Arrival::Reconnected,
                else => std::future::pending().await,
            };
            if let Some(arrival) = self.arrival(message) {
                return arrival;
            }
        }
    }

    async fn answer(&self, delivery: &Delivery, answer: Answer) {
        let answer = match answer {
            Answer::Ack => AckKind::Ack,
            Answer::HandBack => AckKind::Nak(None),
            Answer::RetryAfter(delay) => AckKind::Nak(Some(delay)),
            Answer::Progress => AckKind::Progress,
        };
        self.send_answer(delivery.event.reply.clone(), answer).await;
    }

    async fn close(&mut self) -> Vec<Delivery> {
        let mut late = Vec::new();
        if self.inbox.messages.drain().await.is_ok() {
            while let Ok(Some(message)) = timeout(CLOSE_TIMEOUT, self.inbox.messages.next()).await {
                late.extend(self.delivery(message));
            }
        }
        late
    }
}

fn kind_of(message: &Message, stream: StreamTraits) -> Kind {
    let has = |name: &str| message.headers.as_ref().is_some_and(|headers| headers.get(name).is_some());
    if has("Nats-Schedule") && (stream.runs_schedules || stream.is_copy) {
        if stream.runs_schedules && stream.ack_deletes { Kind::LiveNotice } else { Kind::Notice }
    } else if !message.payload.is_empty() {
        Kind::Event
    } else if has("Nats-Marker-Reason") {
        Kind::Notice
    } else if has("Nats-Msg-Size") {
        Kind::Bodiless
    } else {
        Kind::Event
    }
}
