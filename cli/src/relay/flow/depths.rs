//! The latest depth of each watched queue, and what follows from the readings over time.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// How often the queues' depths and the connection's state are read.
pub const READING_INTERVAL: Duration = Duration::from_millis(20);
/// Outlasts a pause of the relay or the broker, yet soon frees critical events when the readings stop.
pub const READING_EXPIRY: Duration = Duration::from_secs(2);
/// A queue that cannot be read counts as this many times its limit, which holds back bulk events alone.
pub const UNREAD_PRESSURE: f64 = 1.5;
/// A queue over its limit that has not fallen for this long has no working consumer.
pub const STALLED_AFTER: Duration = Duration::from_secs(5);

/// Clones share the readings.
#[derive(Clone)]
pub struct Depths(watch::Sender<Vec<Queue>>);

struct Queue {
    max_depth: u32,
    reading: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    depth: u32,
    asked_at: Instant,
    changed_at: Instant,
    /// When it last fell, or was within its limit.
    drained_at: Instant,
}

impl Queue {
    fn fresh(&self) -> Option<Reading> {
        self.reading.filter(|reading| reading.asked_at.elapsed() < READING_EXPIRY)
    }
}

impl Depths {
    pub fn new(max_depths: impl IntoIterator<Item = u32>) -> Self {
        let queues = max_depths.into_iter().map(|max_depth| Queue { max_depth, reading: None });
        Self(watch::Sender::new(queues.collect()))
    }

    pub fn lowest_limit(&self) -> Option<u32> {
        self.0.borrow().iter().map(|queue| queue.max_depth).min()
    }

    pub fn record(&self, index: usize, depth: u32, asked_at: Instant) {
        let now = Instant::now();
        self.0.send_modify(|queues| {
            let queue = &mut queues[index];
            let mut reading = Reading { depth, asked_at, changed_at: now, drained_at: now };
            if let Some(last) = queue.reading {
                if depth == last.depth {
                    reading.changed_at = last.changed_at;
                }
                if depth >= last.depth && depth > queue.max_depth {
                    reading.drained_at = last.drained_at;
                }
            }
            queue.reading = Some(reading);
        });
    }

    pub fn forget(&self, index: usize) {
        self.0.send_modify(|queues| queues[index].reading = None);
    }

    pub fn is_stalled(&self, index: usize) -> bool {
        self.0.borrow()[index].reading.is_some_and(|reading| reading.drained_at.elapsed() >= STALLED_AFTER)
    }

    /// The greatest depth over its limit.
    pub fn pressure(&self) -> f64 {
        let of = |it: &Queue| {
            it.fresh().map_or(UNREAD_PRESSURE, |read| f64::from(read.depth) / f64::from(it.max_depth))
        };
        self.0.borrow().iter().map(of).fold(0.0, f64::max)
    }

    /// How many queues have no reading that still counts.
    pub fn unread(&self) -> usize {
        self.0.borrow().iter().filter(|queue| queue.fresh().is_none()).count()
    }

    /// Waits until every queue that answers has been read since `moment`.
    pub async fn read_since(&self, moment: Instant) {
        let is_read = |queue: &Queue| queue.fresh().is_none_or(|reading| reading.asked_at >= moment);
        let mut readings = self.0.subscribe();
        _ = timeout(READING_EXPIRY, readings.wait_for(|queues| queues.iter().all(is_read))).await;
    }

    /// AMQP shows neither a queue's length limit nor which queue nacked. But a full queue holds
    /// messages, did not take the one that was sent at `moment`, and has given none out since.
    pub fn any_full_since(&self, moment: Instant) -> bool {
        let is_full = |reading: Reading| reading.depth > 0 && reading.changed_at <= moment;
        self.0.borrow().iter().filter_map(Queue::fresh).any(is_full)
    }
}
