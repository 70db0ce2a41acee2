//! Drives a wait from a task, on tokio's timer where that is to be had.

use std::borrow::Borrow;
use std::task::{Context, Poll};

use super::wait::Wait;
use crate::admission::ask::Answer;
use crate::admission::class::Class;

/// Boxed, as most waits need none, and every future that could wait would otherwise have room for one.
#[derive(Debug, Default)]
pub(super) struct Timer(#[cfg(feature = "tokio")] Option<std::pin::Pin<Box<tokio::time::Sleep>>>);

impl Timer {
    /// Outside a tokio runtime no timer is set, and a tick wakes the task.
    #[inline(always)]
    pub(super) fn poll(
        &mut self,
        wait: &mut Wait<impl Borrow<Class>>,
        context: &mut Context<'_>,
    ) -> Poll<Answer> {
        let progress = wait.poll(context.waker());
        #[cfg(feature = "tokio")]
        if let Err(time) = progress {
            let time = time.filter(|_| tokio::runtime::Handle::try_current().is_ok());
            self.0 = time.map(|time| Box::pin(tokio::time::sleep(time)));
            if self.0.as_mut().is_some_and(|sleep| sleep.as_mut().poll(context).is_ready()) {
                context.waker().wake_by_ref();
            }
        }
        progress.map_or(Poll::Pending, Poll::Ready)
    }
}
