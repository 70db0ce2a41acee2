//! Bounds the events that a priority has taken and that no reading of the queues' depth has seen yet.
//!
//! The engine shuts on a reading, so without this a thousand types would all pass before the first one.
//! Types with a backlog take turns, with half a window each. JetStream rewrites a consumer's file after
//! each fetch, so that costs far less than one event from every type. Types with a few events go first.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tidegate::Priority;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::depths::{Depths, READING_INTERVAL};

/// Batches under way at once. With the bytes of a batch, this bounds the relay's memory.
const MAX_BATCHES: usize = 32;
/// From one event in each batch to full ones.
const MIN_SIZE: usize = MAX_BATCHES;
const MAX_SIZE: usize = MAX_BATCHES * 256;
/// The multiple of a queue's limit at which the engine stops each priority, from critical to bulk.
const STOPS_AT: [u8; Priority::ALL.len()] = [4, 2, 1];
/// A window is this part of the depth that stops its priority: what a replica can overshoot by.
const PARTS_OF_LIMIT: usize = 3;
/// Below this share of that depth the consumers are keeping up, and a window that is in the way grows.
const GROWS_BELOW: f64 = 0.25;
/// A type with at most so many events is not backlogged.
const FEW_EVENTS: usize = 8;

pub struct Window {
    places: Semaphore,
    batches: Arc<Semaphore>,
    /// Backlogged types wait here, so that only one at a time is ahead of the others.
    backlogged: tokio::sync::Mutex<()>,
    /// Bounds those others. When more come at once it is a campaign, and the rest count as backlogged.
    app_limited: Semaphore,
    base: usize,
    /// The pressure at which the engine stops this priority. `None` when no readings count.
    stops_at: Option<f64>,
    state: Mutex<State>,
}

struct State {
    size: usize,
    /// Places whose events are published, and that return after the next reading.
    spent: usize,
}

/// Dropping it hands back the places, or spends them once they are filled.
pub struct Places {
    window: Arc<Window>,
    count: usize,
    is_filled: bool,
    _batch: OwnedSemaphorePermit,
}

impl Window {
    /// `max_depth` is the lowest of the watched queues, or `None` if no depth throttles the relay.
    pub fn new(priority: Priority, max_depth: Option<u32>) -> Arc<Self> {
        let multiple = STOPS_AT[priority as usize];
        let size_for = |depth: u32| (depth as usize / PARTS_OF_LIMIT).saturating_mul(multiple.into());
        let base = max_depth.map_or(MAX_SIZE, size_for).clamp(MIN_SIZE, MAX_SIZE);
        Arc::new(Self {
            places: Semaphore::new(base),
            batches: Arc::new(Semaphore::new(MAX_BATCHES)),
            backlogged: tokio::sync::Mutex::new(()),
            app_limited: Semaphore::new(base),
            base,
            stops_at: max_depth.map(|_| multiple.into()),
            state: Mutex::new(State { size: base, spent: 0 }),
        })
    }

    /// Waits for 1 to `most` places, for a type that is known to have `known` events.
    pub async fn take(self: &Arc<Self>, known: usize, most: usize) -> Places {
        let passing = if known <= FEW_EVENTS { self.app_limited.try_acquire().ok() } else { None };
        let (_turn, wanted) = match passing {
            Some(_) => (None, known.min(most)),
            None => (Some(self.backlogged.lock().await), most),
        };
        // No more than this is waited for, as a grown window may shrink meanwhile.
        let least = wanted.min(self.base / 2);
        let places = self.places.acquire_many(least as u32).await.expect("it is never closed");
        let _batch = self.batches.clone().acquire_owned().await.expect("it is never closed");
        places.forget();
        let more = self.places.forget_permits(wanted.min(self.state().size / 2).saturating_sub(least));
        Places { window: self.clone(), count: least + more, is_filled: false, _batch }
    }

    pub fn is_shut_at(&self, pressure: f64) -> bool {
        self.stops_at.is_some_and(|limit| pressure > limit)
    }

    /// Returns the places that were spent before a reading, and sizes the window by that reading.
    fn refill(&self, seen: usize, pressure: f64) {
        let mut state = self.state();
        let is_keeping_up = self.stops_at.is_some_and(|limit| pressure < GROWS_BELOW * limit);
        let is_in_the_way = self.places.available_permits() < state.size / 2;
        if is_keeping_up && is_in_the_way {
            let growth = (seen / 2).min(MAX_SIZE - state.size);
            state.size += growth;
            self.places.add_permits(seen + growth);
            return;
        }
        let excess = state.size - self.base;
        let cut = if is_keeping_up { excess.div_ceil(8) } else { excess };
        let withheld = cut.min(seen);
        state.size -= withheld + self.places.forget_permits(cut - withheld);
        self.places.add_permits(seen - withheld);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs for ever.
pub async fn keep_refilled(windows: Vec<Arc<Window>>, depths: Depths) {
    loop {
        let spent: Vec<usize> =
            windows.iter().map(|window| std::mem::take(&mut window.state().spent)).collect();
        tokio::join!(depths.read_since(Instant::now()), sleep(READING_INTERVAL / 2));
        let pressure = depths.pressure();
        for (window, seen) in windows.iter().zip(spent) {
            window.refill(seen, pressure);
        }
    }
}

impl Places {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Hands back all but `count`.
    pub fn keep(&mut self, count: usize) {
        let spare = self.count.saturating_sub(count);
        self.count -= spare;
        self.window.places.add_permits(spare);
    }

    pub fn fill(&mut self, events: usize) {
        self.keep(events);
        self.is_filled = true;
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        if self.is_filled && self.window.stops_at.is_some() {
            self.window.state().spent += self.count;
        } else {
            self.window.places.add_permits(self.count);
        }
    }
}
