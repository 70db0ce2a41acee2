//! Waiting by parking the thread, with no runtime.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use super::wait::Wait;
use crate::Rejected;
use crate::admission::ask::{Answer, Ask, Turn};
use crate::admission::class::Class;
use crate::admission::gate::Bound;
use crate::admission::permit::Permit;
use crate::admission::reservation::Reservation;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Class {
    /// Blocks the thread until a request of `cost` tokens is admitted. It waits in the engine's queue,
    /// and the time spent there is no latency.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let export = engine.class("export", tidegate::Priority::Bulk)?;
    /// export.admit_blocking(1, Some(Duration::from_secs(5)))?.success();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the class is closed, its queue is full, the cost never fits, or `timeout` passes. A timeout that
    /// the current rate cannot meet is refused at once.
    pub fn admit_blocking(&self, cost: u32, timeout: Option<Duration>) -> Result<Permit<'_>, Rejected> {
        let waited = || Ok(self.start(&mut self.block_for(Ask::Permit(cost), timeout)?, cost));
        self.admit_if_leased(cost, false, true).map_or_else(waited, Ok)
    }

    /// Blocks the thread until there is room for one permit, then reserves up to `most`. See [`Reservation`].
    ///
    /// # Errors
    /// As [`admit_blocking`](Self::admit_blocking).
    pub fn reserve_blocking(&self, most: u32, timeout: Option<Duration>) -> Result<Reservation, Rejected> {
        self.block_for(Ask::UpTo(most), timeout).map(|grant| Reservation::new(self, grant))
    }

    fn block_for(&self, ask: Ask, timeout: Option<Duration>) -> Answer {
        let mut wait = match self.core().arrive(ask, None, Turn::Arrival, self.core().shared.time.read()) {
            Ok(answer) => return answer,
            Err(held) => Wait::begin(self.core(), held, Bound::of(timeout), || self)?,
        };
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match wait.poll(&waker) {
                Ok(answer) => return answer,
                Err(Some(time)) => thread::park_timeout(time),
                Err(None) => thread::park(),
            }
        }
    }
}
