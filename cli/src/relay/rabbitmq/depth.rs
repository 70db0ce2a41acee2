//! Reads the depth of queues, which is how a slow consumer shows: its confirms stay fast.
//!
//! The readings use a connection of their own, since one that publishes hangs under a memory alarm.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use futures_util::future::join_all;
use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;
use lapin::{Channel, Connection};
use tidegate::{Engine, Sensor};
use tokio::time::{Instant, sleep};

use super::dialer::{Dialer, describe, usable_channels};
use crate::relay::flow::depths::{Depths, READING_EXPIRY, READING_INTERVAL, STALLED_AFTER, UNREAD_PRESSURE};
use crate::relay::retry::{Backoff, Trouble};
use crate::relay::tally::Tallies;

struct Queue {
    name: String,
    max_depth: u32,
    sensor: Sensor,
    depths: Depths,
    /// In `depths`.
    index: usize,
}

/// Reads each queue for ever. The first reading of a `listed` one must succeed, which catches a wrong name.
pub async fn watch(
    engine: &Engine,
    dialer: Arc<Dialer>,
    limits: &BTreeMap<String, u32>,
    listed: &[String],
    tallies: &Tallies,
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
        let sensor = engine.sensor(name, READING_EXPIRY)?;
        let queue = Queue { name: name.clone(), max_depth, sensor, depths: depths.clone(), index };
        if listed.contains(name) {
            queue.read(&channel).await.with_context(|| format!("cannot read the depth of queue {name:?}"))?;
        }
        queues.push(queue);
    }
    let unread = engine.sensor("a queue whose depth cannot be read", READING_EXPIRY)?;
    tokio::spawn(report(limits.keys().cloned().collect(), depths.clone(), unread, tallies.clone()));
    tokio::spawn(async move {
        loop {
            join_all(queues.iter().map(|queue| queue.follow(&connection))).await;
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
    async fn follow(&self, connection: &Connection) {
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

    async fn read(&self, channel: &Channel) -> anyhow::Result<()> {
        let (passive, asked_at) = (QueueDeclareOptions::default().passive(), Instant::now());
        let state = channel.queue_declare(self.name.as_str().into(), passive, FieldTable::default()).await;
        let depth = state.map_err(|error| anyhow!(describe(&error)))?.message_count();
        self.sensor.level(f64::from(depth), f64::from(self.max_depth))?;
        self.depths.record(self.index, depth, asked_at);
        Ok(())
    }
}

/// Reports queues that are stalled or cannot be read. It runs apart from the readings, which may hang.
async fn report(names: Vec<String>, depths: Depths, unread: Sensor, tallies: Tallies) {
    let mut stalled = BTreeSet::new();
    loop {
        for (index, name) in names.iter().enumerate() {
            if depths.is_stalled(index) && stalled.insert(index) {
                // A passive declare does not show a queue's type, so the message names both causes.
                tracing::error!(
                    "queue {name:?} is over its max_depth and has not fallen for {STALLED_AFTER:?}: its consumers \
                     have stopped, or it is a RabbitMQ stream, whose count never falls and must not be watched"
                );
            } else if !depths.is_stalled(index) && stalled.remove(&index) {
                tracing::info!("queue {name:?} is no longer stalled");
            }
        }
        tallies.stalled_queues.set(stalled.len() as f64);
        tallies.unreadable_queues.set(depths.unread() as f64);
        _ = unread.level(if depths.unread() > 0 { UNREAD_PRESSURE } else { 0.0 }, 1.0);
        sleep(READING_INTERVAL).await;
    }
}
