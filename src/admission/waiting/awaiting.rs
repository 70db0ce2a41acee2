//! Waiting in a task, on tokio's timer.

use std::future::poll_fn;
use std::hash::Hash;
use std::time::Duration;

use super::timer::Timer;
use super::wait::Wait;
use crate::Rejected;
use crate::admission::ask::{Answer, Ask, Turn};
use crate::admission::class::Class;
use crate::admission::fairness::KeyHash;
use crate::admission::gate::Bound;
use crate::admission::permit::{OwnedPermit, Permit};
use crate::admission::reservation::Reservation;

impl Class {
    /// Waits until one request is admitted. More important waiters go first, and those of this call keep the order
    /// of their first poll. The time spent waiting is no latency. Dropping the future gives up its place and loses no token.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let export = engine.class("export", tidegate::Priority::Bulk)?;
    /// export.admit().await?.success();
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the class is closed or its queue is full.
    ///
    /// # Panics
    /// As tokio's `sleep` does, if it needs a timer in a runtime that has none enabled.
    #[inline]
    pub async fn admit(&self) -> Result<Permit<'_>, Rejected> {
        self.admit_n(1, None).await
    }

    /// Like [`admit`](Self::admit), for a request of `cost` tokens, and for `timeout` at most.
    ///
    /// # Errors
    /// Also if the cost never fits, or the timeout passes. A timeout that the current rate cannot meet is
    /// refused at once, and so is a flood. Once the oldest waiters have used half of their time, the newest go
    /// first.
    #[inline]
    pub async fn admit_n(&self, cost: u32, timeout: Option<Duration>) -> Result<Permit<'_>, Rejected> {
        if let Some(permit) = self.admit_if_leased(cost, false, true) {
            return Ok(permit);
        }
        Ok(self.start(&mut self.wait_for(Ask::Permit(cost), None, timeout).await?, cost))
    }

    /// Like [`admit`](Self::admit), with a permit that can move into a task.
    ///
    /// # Errors
    /// As [`admit`](Self::admit).
    pub async fn admit_owned(&self) -> Result<OwnedPermit, Rejected> {
        self.admit().await.map(Permit::into_owned)
    }

    /// Like [`admit_owned`](Self::admit_owned), on behalf of `key`, and for `timeout` at most. Of the keys that wait,
    /// the one that holds the fewest places goes next. See [`try_admit_for`](Self::try_admit_for).
    ///
    /// # Errors
    /// As [`admit_n`](Self::admit_n).
    pub async fn admit_owned_for<K: Hash + ?Sized>(
        &self,
        key: &K,
        timeout: Option<Duration>,
    ) -> Result<OwnedPermit, Rejected> {
        if let Some(permit) = self.admit_if_leased(1, true, true) {
            return Ok(permit.into_owned());
        }
        let key = Some(self.core().fairness_or_new().hash(key));
        Ok(self.start(&mut self.wait_for(Ask::Permit(1), key, timeout).await?, 1).into_owned())
    }

    /// Waits until there is room for one permit, then reserves up to `most`. See [`Reservation`].
    ///
    /// # Errors
    /// As [`admit_n`](Self::admit_n).
    pub async fn reserve(&self, most: u32, timeout: Option<Duration>) -> Result<Reservation, Rejected> {
        self.wait_for(Ask::UpTo(most), None, timeout).await.map(|grant| Reservation::new(self, grant))
    }

    pub(super) async fn wait_for(&self, ask: Ask, key: Option<KeyHash>, timeout: Option<Duration>) -> Answer {
        let mut wait = match self.core().arrive(ask, key, Turn::Arrival, self.core().shared.time.read()) {
            Ok(answer) => return answer,
            Err(held) => Wait::begin(self.core(), held, Bound::of(timeout), || self)?,
        };
        let mut timer = Timer::default();
        poll_fn(|context| timer.poll(&mut wait, context)).await
    }
}
