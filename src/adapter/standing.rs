//! Keeps a wait for bursts from becoming a standing queue.
//!
//! A queue that never empties serves no more requests than no queue, and makes each of them late. So, as in
//! CoDel, a class whose queue has not emptied for a while stops waiting, and tries again later.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::Class;

/// A queue stands once it has lasted this many of the longest waits. A burst that fits is gone after one.
const WAITS_UNTIL_STANDING: u32 = 2;

/// CoDel's interval.
const LEAST_PATIENCE: Duration = Duration::from_millis(100);

/// How much longer than it stood a queue stays shut, so that a lasting overload waits a tenth of the time.
const SHUT_FOR_PATIENCES: u32 = 10;

/// The queue of each class that has one, by name. Only a request that has to wait takes the lock.
#[derive(Debug, Default)]
pub(super) struct Queues(Mutex<HashMap<Box<str>, Queue>>);

#[derive(Debug, Default)]
struct Queue {
    waiters: usize,
    busy_since: Duration,
    /// Nobody waits until the earlier of these two.
    next_trial: Duration,
    calm_from: Duration,
}

impl Queue {
    fn is_shut(&self, now: Duration) -> bool {
        now < self.next_trial.min(self.calm_from)
    }

    fn join(&mut self, now: Duration, patience: Duration) -> bool {
        if !self.is_shut(now) {
            if self.waiters == 0 {
                self.busy_since = now;
            }
            if now.saturating_sub(self.busy_since) <= patience {
                self.waiters += 1;
                self.next_trial = now;
                return true;
            }
            self.next_trial = now.saturating_add(patience.saturating_mul(SHUT_FOR_PATIENCES));
        }
        self.calm_from = now.saturating_add(patience);
        false
    }
}

/// One request's stay in a queue.
pub(super) struct Place<'a> {
    queues: &'a Queues,
    class: &'a Class,
}

impl Queues {
    /// `None` when the class's queue stands, or stood a moment ago.
    pub fn join<'a>(&'a self, class: &'a Class, longest_wait: Duration) -> Option<Place<'a>> {
        let patience = longest_wait.saturating_mul(WAITS_UNTIL_STANDING).max(LEAST_PATIENCE);
        let now = class.now();
        let mut queues = self.lock();
        // Classes come and go. Sweeping only before the map grows costs each request a constant share.
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.waiters > 0 || queue.is_shut(now));
        }
        let has_joined = queues.entry(class.name().into()).or_default().join(now, patience);
        has_joined.then(|| Place { queues: self, class })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Box<str>, Queue>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(queue) = self.queues.lock().get_mut(self.class.name()) {
            queue.waiters -= 1;
        }
    }
}
