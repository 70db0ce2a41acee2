//! The durable consumer that holds one type's position: finding, creating and changing it.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::{is_set, vet_consumer};
use super::source::{Source, explain};
use crate::relay::flow::ports::{Obstacle, Standing};
use crate::relay::subject::consumer_name;

pub struct Durable {
    pub source: Arc<Source>,
    pub subject: String,
    pub name: String,
    was_seen: bool,
}

#[derive(Deserialize)]
pub struct Info {
    /// Kept as JSON, so that an update preserves settings that this client has never heard of.
    config: Value,
    pub created: String,
    #[serde(default)]
    pub cluster: Value,
    pub delivered: Position,
    pub ack_floor: Position,
    pub num_pending: u64,
    pub num_ack_pending: u64,
    #[serde(default)]
    paused: bool,
}

#[derive(Deserialize)]
pub struct Position {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

impl Durable {
    pub fn new(source: Arc<Source>, subject: &str) -> Self {
        let name = consumer_name(&source.settings().consumer_prefix, subject);
        Self { source, subject: subject.to_owned(), name, was_seen: false }
    }

    pub fn was_seen(&self) -> bool {
        self.was_seen
    }

    pub async fn find(&self) -> Result<Option<Info>, Obstacle> {
        let Self { source, name, .. } = self;
        match source
            .request(format!("CONSUMER.INFO.{}.{name}", source.settings().stream), name, &json!({}))
            .await?
        {
            Ok(info) => Ok(Some(info)),
            Err(error) if error.error_code() == ErrorCode::CONSUMER_NOT_FOUND => Ok(None),
            Err(error) => Err(explain(&format!("cannot look up consumer {name:?}"), &error)),
        }
    }

    /// Creates the consumer unless it exists, and fails if it is not fit for use.
    pub async fn ensure(&mut self) -> Result<Standing, Obstacle> {
        let ack_wait = self.source.settings().ack_wait.as_nanos() as u64;
        let info = match self.find().await? {
            None => self.create(ack_wait).await?,
            Some(info) => {
                let mut config = info.config.clone();
                // It is inherited from the stream, and outlives the stream's own limit.
                if is_set(&config["inactive_threshold"]) {
                    config["inactive_threshold"] = 0.into();
                }
                self.vet(&config)?;
                // Only at first, or replicas with different configs would take turns at it.
                if !self.was_seen {
                    config["ack_wait"] = ack_wait.into();
                }
                if config == info.config { info } else { self.store(config).await? }
            }
        };
        self.vet(&info.config)?;
        self.was_seen = true;
        if info.paused {
            let (name, until) = (&self.name, &info.config["pause_until"]);
            return Err(Obstacle::Lasting(format!("consumer {name:?} is paused: pause_until = {until}")));
        }
        let limit = |key: &str| info.config[key].as_u64().filter(|limit| *limit > 0);
        Ok(Standing {
            backlog: info.num_pending,
            unacked: info.num_ack_pending,
            max_unacked: limit("max_ack_pending").unwrap_or(u64::MAX),
            max_batch: limit("max_batch").map_or(usize::MAX, |batch| batch as usize),
            max_wait: limit("max_expires").map_or(Duration::MAX, Duration::from_nanos),
            ack_wait: Duration::from_nanos(limit("ack_wait").unwrap_or(ack_wait)),
            unreadable: None,
        })
    }

    pub async fn raise_max_unacked(&self, to: u64) -> Result<(), Obstacle> {
        let Some(Info { mut config, .. }) = self.find().await? else { return Ok(()) };
        if config["max_ack_pending"].as_u64().is_some_and(|limit| limit < to) {
            config["max_ack_pending"] = to.into();
            self.store(config).await?;
            tracing::warn!("event type {:?}: max_ack_pending is now {to}, to pass bad events", self.subject);
        }
        Ok(())
    }

    async fn create(&self, ack_wait: u64) -> Result<Info, Obstacle> {
        let config = json!({
            "durable_name": self.name,
            "filter_subject": self.subject,
            "deliver_policy": "all",
            "ack_policy": "explicit",
            "ack_wait": ack_wait,
            "max_deliver": -1,
        });
        let info = self.store(config).await?;
        if self.was_seen && info.delivered.consumer_seq == 0 {
            let (subject, name) = (&self.subject, &self.name);
            tracing::warn!(
                "event type {subject:?}: consumer {name:?} was deleted; replaying from the start of the stream"
            );
        }
        Ok(info)
    }

    async fn store(&self, config: Value) -> Result<Info, Obstacle> {
        let Self { source, name, .. } = self;
        let stream = &source.settings().stream;
        let request = json!({ "stream_name": stream, "config": config });
        let reply =
            source.request(format!("CONSUMER.DURABLE.CREATE.{stream}.{name}"), name, &request).await?;
        reply.map_err(|error| explain(&format!("cannot set up consumer {name:?}"), &error))
    }

    fn vet(&self, config: &Value) -> Result<(), Obstacle> {
        vet_consumer(config, &self.subject, self.source.traits()).map_err(|fault| {
            Obstacle::Lasting(format!("consumer {:?} is refused: it has {fault}", self.name))
        })
    }
}
