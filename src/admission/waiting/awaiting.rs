//! Waiting in a task, on tokio's timer.

use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::{Progress, Wait, permit};
use crate::Rejected;
use crate::admission::ask::{Answer, Ask};
use crate::admission::class::Class;
use crate::admission::keyed::acquire_keyed;
use crate::admission::permit::{OwnedPermit, Permit};
use crate::admission::reservation::Reservation;

impl Class {
    /// Waits until one request is admitted. Waiters are served in the order of their first poll, and the
    /// time spent waiting is no latency. Dropping the future gives up its place and loses no token.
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
    /// As tokio's `sleep` does, if it has to wait outside a runtime with the timer enabled. On a
    /// [`ManualClock`](crate::ManualClock) it needs no runtime.
    pub async fn admit(&self) -> Result<Permit<'_>, Rejected> {
        self.admit_n(1, None).await
    }

    /// Like [`admit`](Self::admit), for a request of `cost` tokens, and for `timeout` at most.
    ///
    /// # Errors
    /// Also if the cost never fits, or the timeout passes. A timeout that the current rate cannot meet is
    /// refused at once.
    pub async fn admit_n(&self, cost: u32, timeout: Option<Duration>) -> Result<Permit<'_>, Rejected> {
        self.wait_for(Ask::Permit(cost), timeout).await.map(|grant| permit(self, grant, cost))
    }

    /// Like [`admit`](Self::admit), with a permit that can move into a task.
    ///
    /// # Errors
    /// As [`admit`](Self::admit).
    pub async fn admit_owned(&self) -> Result<OwnedPermit, Rejected> {
        self.admit_n_owned(1, None).await
    }

    /// Like [`admit_n`](Self::admit_n), with a permit that can move into a task.
    ///
    /// # Errors
    /// As [`admit_n`](Self::admit_n).
    pub async fn admit_n_owned(&self, cost: u32, timeout: Option<Duration>) -> Result<OwnedPermit, Rejected> {
        self.admit_n(cost, timeout).await.map(Permit::into_owned)
    }

    /// Like [`admit_n_owned`](Self::admit_n_owned), for one request on behalf of `key`. See
    /// [`try_admit_for`](Self::try_admit_for).
    ///
    /// # Errors
    /// Also at once, if the key is over its fair share: it would otherwise fill the queue.
    pub async fn admit_owned_for<K: Hash + ?Sized>(
        &self,
        key: &K,
        timeout: Option<Duration>,
    ) -> Result<OwnedPermit, Rejected> {
        let (core, ask) = (self.core(), Ask::Permit(1));
        let fairness = core.fairness_or_new();
        let claim = if fairness.is_limited() { Some(fairness.claim(fairness.hash(key))) } else { None };
        let attempt =
            || acquire_keyed(core, fairness, claim, 1, core.local_or_new(), core.shared().time().read());
        let grant = match core.answer_unless_waiting(ask, attempt) {
            Some(answer) => answer,
            None => {
                // Charged now, or a key's waiters would all count as light until the first is served.
                claim.inspect(|&claim| fairness.charge(claim, 1));
                self.wait_for(ask, timeout).await
            }
        };
        grant.map(|grant| permit(self, grant, 1).into_owned())
    }

    /// Waits until there is room for one permit, then reserves up to `most`. See [`Reservation`].
    ///
    /// # Errors
    /// As [`admit_n`](Self::admit_n).
    pub async fn reserve(&self, most: u32, timeout: Option<Duration>) -> Result<Reservation, Rejected> {
        self.wait_for(Ask::UpTo(most), timeout).await.map(|grant| Reservation::new(self, grant))
    }

    pub(super) async fn wait_for(&self, ask: Ask, timeout: Option<Duration>) -> Answer {
        if let Some(answer) = Wait::try_now(self.core(), ask) {
            return answer;
        }
        let mut wait = Wait::new(self.core(), ask, timeout);
        let mut timer = pin!(None::<Sleep>);
        poll_fn(|context| match wait.poll(context.waker()) {
            Progress::Answered(answer) => Poll::Ready(answer),
            Progress::Pending(time) => {
                timer.set(time.map(sleep));
                if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready()) {
                    context.waker().wake_by_ref();
                }
                Poll::Pending
            }
        })
        .await
    }
}
