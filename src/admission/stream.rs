//! Pacing a stream by a class.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_core::Stream;

use super::{Class, OwnedPermit, Reservation};
use crate::Reason;
use crate::sync::Relaxed;

type NextToken = Pin<Box<dyn Future<Output = Option<Reservation>> + Send>>;

pin_project_lite::pin_project! {
    /// A stream that yields each item with a permit, from [`Class::pace`].
    #[must_use = "streams do nothing unless polled"]
    pub struct Paced<S> {
        #[pin]
        stream: S,
        watch: CloseWatch,
        waiting: Option<NextToken>,
        reserved: Option<Reservation>,
    }
}

impl Class {
    /// Paces `stream`: an item is pulled only once there is a permit for it, so that waiting work stays at
    /// its source. The permit's clock starts when the item comes. The stream ends if the class is closed.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), tidegate::Error> {
    /// use futures_util::{StreamExt, stream};
    ///
    /// # let engine = tidegate::Engine::builder().build()?;
    /// let export = engine.class("export", tidegate::Priority::Bulk)?;
    /// let mut rows = export.pace(stream::iter(0..3));
    /// while let Some((permit, _row)) = rows.next().await {
    ///     permit.success();
    /// }
    /// # Ok(()) }
    /// ```
    pub fn pace<S: Stream>(&self, stream: S) -> Paced<S> {
        Paced {
            stream,
            watch: CloseWatch { class: self.clone(), registered: None },
            waiting: None,
            reserved: None,
        }
    }
}

/// Hears of a close also while the stream is in no line, but waits for its source.
struct CloseWatch {
    class: Class,
    registered: Option<(u64, Waker)>,
}

impl CloseWatch {
    /// If the class is not closed, `waker` is woken when it is.
    fn is_closed(&mut self, waker: &Waker) -> bool {
        let state = &self.class.state;
        if !self.registered.as_ref().is_some_and(|(_, known)| known.will_wake(waker)) {
            let (ticket, _old_waker) = state.with_queue(|queue| {
                let ticket =
                    self.registered.as_ref().map_or_else(|| queue.new_ticket(), |&(ticket, _)| ticket);
                (ticket, queue.watchers.insert(ticket, waker.clone()))
            });
            self.registered = Some((ticket, waker.clone()));
        }
        state.closed.load(Relaxed)
    }
}

impl Drop for CloseWatch {
    fn drop(&mut self) {
        if let Some((ticket, _)) = &self.registered {
            self.class.state.with_queue(|queue| queue.watchers.remove(ticket));
        }
    }
}

/// Waits for one token, through a full line too. `None` once the class is closed.
async fn next_token(class: Class) -> Option<Reservation> {
    loop {
        match class.reserve(1, None).await {
            Ok(reservation) => return Some(reservation),
            Err(rejected) if rejected.reason() == Reason::Closed => return None,
            Err(rejected) => tokio::time::sleep(rejected.retry_after()).await,
        }
    }
}

impl<S: Stream> Stream for Paced<S> {
    type Item = (OwnedPermit, S::Item);

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        if this.watch.is_closed(context.waker()) {
            (*this.waiting, *this.reserved) = (None, None);
            return Poll::Ready(None);
        }
        if this.reserved.is_none() {
            let waiting = this.waiting.get_or_insert_with(|| Box::pin(next_token(this.watch.class.clone())));
            *this.reserved = ready!(waiting.as_mut().poll(context));
            *this.waiting = None;
            if this.reserved.is_none() {
                return Poll::Ready(None);
            }
        }
        let item = ready!(this.stream.poll_next(context));
        let reserved = this.reserved.take();
        Poll::Ready(item.and_then(|item| Some((reserved?.start()?, item))))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.stream.size_hint().1)
    }
}

impl<S> fmt::Debug for Paced<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Paced").field("class", &self.watch.class).finish_non_exhaustive()
    }
}
