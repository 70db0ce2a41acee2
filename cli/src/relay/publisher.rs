//! Publishes a batch of one event type, and says of each event whether RabbitMQ has it.
//!
//! A batch has a channel to itself. An error that closes the channel then touches no other type. And
//! `lapin` hands a returned message to whichever confirm completes next, not to its own, so on a
//! shared channel an unroutable event could pass for delivered.

use std::time::Duration;

use futures_util::future::join_all;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{Channel, Confirmation};
use tidegate::{OwnedPermit, Reservation};
use tokio::time::sleep;

use super::event::Event;
use super::link::{Link, describe};

/// A queue that has lost its quorum never confirms, and must not hold a slot for ever.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a waiting batch looks at its connection.
const LINK_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct Destination {
    pub subject: ShortString,
    pub exchange: ShortString,
    pub routing_key: ShortString,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Confirmed,
    /// RabbitMQ does not want this event, for the reason given.
    Refused(String),
    /// The connection or the relay stopped first, which says nothing about the event.
    Interrupted,
}

pub struct Publisher<'a> {
    pub link: &'a Link,
    pub destination: &'a Destination,
    /// The type is being refused already and is backing off by itself. More nacks are no news, and
    /// counting them would let one full queue slow the types that go elsewhere.
    pub is_retrying: bool,
}

impl Publisher<'_> {
    /// One outcome for each event, in order. There must be a permit for each.
    pub async fn publish(&self, events: &[Event], mut permits: Reservation) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(events.len());
        // An event that closes the channel takes the rest of its batch along, so a suspect goes alone.
        for batch in events.chunk_by(|one, next| !one.is_suspect() && !next.is_suspect()) {
            outcomes.extend(tokio::select! {
                biased;
                outcomes = self.publish_together(batch, &mut permits) => outcomes,
                outcome = self.give_up() => vec![outcome; batch.len()],
            });
        }
        outcomes
    }

    async fn publish_together(&self, batch: &[Event], permits: &mut Reservation) -> Vec<Outcome> {
        let channel = match self.link.take_channel().await {
            Ok(channel) => channel,
            Err(error) => return vec![self.failure(&error); batch.len()],
        };
        let sends = batch.iter().map(|event| self.send(&channel, event, permits.start()));
        let answers = join_all(sends).await;
        self.link.put_back(channel);
        self.destination.outcomes(batch, answers)
    }

    async fn send(&self, channel: &Channel, event: &Event, permit: Option<OwnedPermit>) -> Answer {
        let answer = self.confirmation(channel, event).await;
        if let Some(permit) = permit {
            match answer {
                Ok(Confirmation::Ack(None)) => permit.success(),
                Ok(Confirmation::Nack(_)) if !self.is_retrying => permit.overload(),
                _ => permit.ignore(),
            }
        }
        answer
    }

    async fn confirmation(&self, channel: &Channel, event: &Event) -> Answer {
        let Destination { subject, exchange, routing_key } = self.destination;
        let properties = event.properties(subject, self.link.frame_bytes()).map_err(Outcome::Refused)?;
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let sent =
            channel.basic_publish(exchange.clone(), routing_key.clone(), options, &event.body, properties);
        async { sent.await?.await }.await.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &lapin::Error) -> Outcome {
        if self.link.is_connected() { Outcome::Refused(describe(error)) } else { Outcome::Interrupted }
    }

    /// Time under an alarm does not count: the events are with the broker, and a retry would double them.
    async fn give_up(&self) -> Outcome {
        let mut waited = Duration::ZERO;
        while waited < CONFIRM_TIMEOUT {
            sleep(LINK_CHECK_INTERVAL).await;
            if !self.link.is_connected() {
                return Outcome::Interrupted;
            }
            waited = if self.link.is_blocked() { Duration::ZERO } else { waited + LINK_CHECK_INTERVAL };
        }
        Outcome::Refused(format!("no confirm in {CONFIRM_TIMEOUT:?}"))
    }
}

type Answer = Result<Confirmation, Outcome>;

impl Destination {
    /// An event is confirmed only by a clean ack, and only if no other confirm carried it back.
    fn outcomes(&self, batch: &[Event], answers: Vec<Answer>) -> Vec<Outcome> {
        let returned: Vec<&ShortString> = (answers.iter().flatten())
            .filter_map(|confirmation| match confirmation {
                Confirmation::Ack(message) | Confirmation::Nack(message) => message.as_ref(),
                Confirmation::NotRequested => None,
            })
            .filter_map(|message| message.delivery.properties.message_id().as_ref())
            .collect();
        let outcome = |(event, answer): (&Event, &Answer)| match answer {
            Ok(Confirmation::Ack(None)) if !returned.contains(&&event.id) => Outcome::Confirmed,
            Ok(Confirmation::Ack(_)) => Outcome::Refused(format!(
                "unroutable: no queue is bound to exchange {:?} for routing key {:?}",
                self.exchange.as_str(),
                self.routing_key.as_str()
            )),
            Ok(_) => Outcome::Refused("nacked by RabbitMQ, as when a queue is full".into()),
            Err(outcome) => outcome.clone(),
        };
        batch.iter().zip(&answers).map(outcome).collect()
    }
}
