//! Waiting in a task, on tokio's timer.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::line::{Answer, Ask};
use super::wait::{Progress, Wait};
use super::{Class, Permit, Reservation};
use crate::Rejected;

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
    /// If the class is closed or its line is full.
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
        self.wait_for(Ask::Permit(cost), timeout).await.map(|_| self.granted_permit(cost))
    }

    /// Waits until there is a token, then reserves up to `most`. See [`Reservation`].
    ///
    /// # Errors
    /// As [`admit_n`](Self::admit_n).
    pub async fn reserve(&self, most: u32, timeout: Option<Duration>) -> Result<Reservation, Rejected> {
        self.wait_for(Ask::UpTo(most), timeout).await.map(|grant| Reservation::new(self, grant))
    }

    async fn wait_for(&self, ask: Ask, timeout: Option<Duration>) -> Answer {
        let mut wait = Wait::new(&self.state, ask, timeout);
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
