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
use tidegate::{Engine, Sensor};
use tokio::time::sleep;

use super::link::{Dialer, READING_EXPIRY, READING_INTERVAL, describe};
use super::retry::{Backoff, Trouble};

struct Queue {
    name: String,
    max_depth: u32,
    sensor: Sensor,
}

/// Takes a first reading of each queue, which must succeed, and then keeps reading for ever.
pub async fn watch(
    engine: &Engine,
    dialer: Arc<Dialer>,
    limits: &BTreeMap<String, u32>,
) -> anyhow::Result<()> {
    if limits.is_empty() {
        tracing::warn!("the config has no [queues.NAME], so a slow consumer will not slow the relay");
        return Ok(());
    }
    let mut connection = dialer.dial("queue depth").await?;
    let mut queues = Vec::new();
    for (name, &max_depth) in limits {
        let queue = Queue { name: name.clone(), max_depth, sensor: engine.sensor(name, READING_EXPIRY)? };
        if let Err(error) = queue.read(&connection.create_channel().await?).await {
            bail!("cannot read the depth of queue {name:?}: {error}");
        }
        queues.push(queue);
    }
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
    Ok(())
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
            if connection.status().connected() {
                trouble.note(&about, error.to_string());
                trouble.backoff.pause().await;
            }
        }
    }

    async fn read(&self, channel: &Channel) -> anyhow::Result<()> {
        let passive = QueueDeclareOptions::default().passive();
        let state = channel.queue_declare(self.name.as_str().into(), passive, FieldTable::default()).await;
        let depth = state.map_err(|error| anyhow!(describe(&error)))?.message_count();
        Ok(self.sensor.level(f64::from(depth), f64::from(self.max_depth))?)
    }
}
