//! Reads the depth of queues, which is how a slow consumer shows: its confirms stay fast.
//!
//! The readings use a connection of their own, since one that publishes hangs under a memory alarm.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use futures_util::future::join_all;
use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;
use lapin::{Channel, Connection};
use metrics::Gauge;
use tidegate::{Engine, Sensor};
use tokio::time::{Instant, sleep};

use super::dialer::{Dialer, describe, usable_channels};
use crate::relay::flow::depths::{Depths, READING_EXPIRY, READING_INTERVAL, STALLED_AFTER};
use crate::relay::retry::{Backoff, Trouble};

struct Queue {
    name: String,
    max_depth: u32,
    sensor: Sensor,
    depths: Depths,
    /// In `depths`.
    index: usize,
    is_stalled: bool,
    stalled_queues: Gauge,
}

/// Takes a first reading of each queue, which must succeed, and then keeps reading for ever.
pub async fn watch(
    engine: &Engine,
    dialer: Arc<Dialer>,
    limits: &BTreeMap<String, u32>,
    stalled_queues: &Gauge,
) -> anyhow::Result<Depths> {
    let depths = Depths::new(limits.values().copied());
    if limits.is_empty() {
        return Ok(depths);
    }
    let mut connection = dialer.dial("queue depth").await?;
    let channels = usable_channels(&connection);
    if channels < limits.len() {
        bail!("RabbitMQ's channel_max of {} is too low to watch {} queues", channels + 1, limits.len());
    }
    let (mut queues, channel) = (Vec::new(), connection.create_channel().await?);
    for (index, (name, &max_depth)) in limits.iter().enumerate() {
        let mut queue = Queue {
            name: name.clone(),
            max_depth,
            sensor: engine.sensor(name, READING_EXPIRY)?,
            depths: depths.clone(),
            index,
            is_stalled: false,
            stalled_queues: stalled_queues.clone(),
        };
        if let Err(error) = queue.read(&channel).await {
            bail!("cannot read the depth of queue {name:?}: {error}");
        }
        queues.push(queue);
    }
    tokio::spawn(async move {
        loop {
            join_all(queues.iter_mut().map(|queue| queue.follow(&connection))).await;
            let mut backoff = Backoff::new();
            connection = loop {
                // Sooner than the publishing connection, as a rule, so that it does not start blind.
                sleep(backoff.next_pause() / 4).await;
                if let Ok(connection) = dialer.dial("queue depth").await {
                    break connection;
                }
            };
        }
    });
    Ok(depths)
}

impl Queue {
    /// Returns when the connection is lost. A missing queue closes only the channel it has to itself.
    async fn follow(&mut self, connection: &Connection) {
        let about = format!("depth of queue {:?}", self.name);
        let mut trouble = Trouble::none();
        while connection.status().connected() {
            let error = match connection.create_channel().await {
                Err(error) => anyhow!(describe(&error)),
                Ok(channel) => loop {
                    if let Err(error) = self.read(&channel).await {
                        break error;
                    }
                    trouble.end(&about);
                    sleep(READING_INTERVAL).await;
                },
            };
            self.depths.forget(self.index);
            if connection.status().connected() {
                trouble.note(&about, error.to_string());
                trouble.backoff.pause().await;
            }
        }
    }

    async fn read(&mut self, channel: &Channel) -> anyhow::Result<()> {
        let (passive, asked_at) = (QueueDeclareOptions::default().passive(), Instant::now());
        let state = channel.queue_declare(self.name.as_str().into(), passive, FieldTable::default()).await;
        let depth = state.map_err(|error| anyhow!(describe(&error)))?.message_count();
        self.sensor.level(f64::from(depth), f64::from(self.max_depth))?;
        self.depths.record(self.index, depth, asked_at);
        if self.is_stalled != self.depths.is_stalled(self.index) {
            self.is_stalled = !self.is_stalled;
            self.report_stall(depth);
        }
        Ok(())
    }

    /// A passive declare does not show a queue's type, so the message names both causes.
    fn report_stall(&self, depth: u32) {
        let Self { name, max_depth, .. } = self;
        if self.is_stalled {
            self.stalled_queues.increment(1);
            tracing::error!(
                "queue {name:?} holds {depth}, over its max_depth of {max_depth}, and has not fallen for \
                 {STALLED_AFTER:?}, so events wait in the log: its consumers have stopped, or it is a RabbitMQ \
                 stream, whose count never falls and which must not be in [queues]"
            );
        } else {
            self.stalled_queues.decrement(1);
            tracing::info!("queue {name:?} is falling again");
        }
    }
}
