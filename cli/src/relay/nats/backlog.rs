//! Reports what waits in the log, how near the stream is to removing it, and what it has removed.
//!
//! It asks the server and not the pumps, so it covers every replica's work, and goes on while they wait.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tidegate::Priority;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use super::durable::{Durable, Info};
use super::losses::Losses;
use super::recovery::first_in;
use super::settings::retention_used;
use super::source::Source;
use crate::relay::tally::Tallies;

/// Between two rounds over all types, and between two types: a thousand take about ten seconds.
const ROUND_PAUSE: Duration = Duration::from_secs(1);
const TYPE_PAUSE: Duration = Duration::from_millis(10);

/// What is remembered of an event type between rounds.
#[derive(Default)]
struct History {
    created: String,
    deliveries: u64,
    losses: Losses,
}

/// Runs for ever.
pub async fn report(source: Arc<Source>, mut found: UnboundedReceiver<(String, Priority)>, tallies: Tallies) {
    let (mut types, mut first) = (Vec::new(), 0);
    loop {
        sleep(ROUND_PAUSE).await;
        while let Ok((subject, priority)) = found.try_recv() {
            types.push((Durable::new(source.clone(), &subject), priority, History::default()));
        }
        let mut readings = Vec::new();
        for (durable, priority, history) in &mut types {
            readings.extend(read(durable).await.map(|(info, oldest)| (*priority, history, info, oldest)));
            sleep(TYPE_PAUSE).await;
        }
        let Ok(stream) = source.stream_info(&json!({})).await else { continue };
        for priority in Priority::ALL {
            let (mut backlog, mut oldest_age, mut used, mut lost) = (0, 0.0, 0.0, 0);
            for (_, history, info, oldest) in readings.iter_mut().filter(|reading| reading.0 == priority) {
                let (pending, deliveries) = (info.num_pending, info.delivered.consumer_seq);
                // A consumer that was made anew, or that a crash has set back, counts from another start.
                if history.created != info.created || deliveries < history.deliveries {
                    (history.created, history.losses) = (info.created.clone(), Losses::default());
                }
                history.deliveries = deliveries;
                lost += history.losses.update(deliveries, pending, first, stream.state.last_seq);
                backlog += pending + info.num_ack_pending;
                let Some((sequence, age)) = *oldest else { continue };
                oldest_age = age.max(oldest_age);
                used = retention_used(&stream, sequence, age, pending + info.num_ack_pending).max(used);
            }
            let tally = tallies.of(priority);
            tally.backlog.set(backlog as f64);
            tally.oldest_age.set(oldest_age);
            tally.retention_used.set(used);
            tally.lost.increment(lost);
            if lost > 0 {
                tracing::error!("the stream removed {lost} {priority} events before they were relayed");
            }
        }
        first = stream.state.first_seq;
    }
}

/// A type's consumer, with the sequence and the age in seconds of its oldest event that is not acked.
async fn read(durable: &Durable) -> Option<(Info, Option<(u64, f64)>)> {
    // Without a leader, a member of the cluster answers with what it has.
    let is_led = |info: &Info| info.cluster.is_null() || info.cluster["leader"].is_string();
    let info = durable.find().await.ok()?.filter(is_led)?;
    let acked = match (info.num_ack_pending, info.num_pending) {
        (0, 0) => return Some((info, None)),
        (0, _) => info.delivered.stream_seq,
        _ => info.ack_floor.stream_seq,
    };
    let oldest = first_in(&durable.source, &durable.subject, acked + 1..=u64::MAX).await.ok().flatten();
    Some((info, oldest.map(|it| (it.sequence, Timestamp::now().duration_since(it.time).as_secs_f64()))))
}
