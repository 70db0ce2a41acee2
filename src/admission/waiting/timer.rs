//! Wakes a task after a time, where tokio's timer is to be had.

use std::task::Context;
use std::time::Duration;

/// Boxed, as most waits need none, and every future that could wait would otherwise have room for one.
#[derive(Debug, Default)]
pub(super) struct Timer(#[cfg(feature = "tokio")] Option<std::pin::Pin<Box<tokio::time::Sleep>>>);

impl Timer {
    /// Outside a tokio runtime this does nothing, and the next tick wakes the task.
    #[cfg_attr(not(feature = "tokio"), allow(unused_variables))]
    #[inline]
    pub(super) fn set(&mut self, time: Option<Duration>, context: &mut Context<'_>) {
        #[cfg(feature = "tokio")]
        {
            let time = time.filter(|_| tokio::runtime::Handle::try_current().is_ok());
            self.0 = time.map(|time| Box::pin(tokio::time::sleep(time)));
            if self.0.as_mut().is_some_and(|sleep| sleep.as_mut().poll(context).is_ready()) {
                context.waker().wake_by_ref();
            }
        }
    }
}
