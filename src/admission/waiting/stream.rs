//! Pacing a stream by a class.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_core::Stream;

use crate::Reason;
use crate::admission::ask::Ask;
use crate::admission::class::Class;
use crate::admission::permit::OwnedPermit;
use crate::admission::reservation::Reservation;
use crate::sync::{Relaxed, unmodelled::AtomicU64};

/// Gives each stream its number.
static STREAMS: AtomicU64 = AtomicU64::new(0);

type NextPermit = Pin<Box<dyn Future<Output = Option<Reservation>> + Send>>;

pin_project_lite::pin_project! {
    /// A stream that yields each item with a permit, from [`Class::pace`].
    #[must_use = "streams do nothing unless polled"]
    pub struct Paced<S> {
        #[pin]
        stream: S,
        watch: CloseWatch,
        waiting: Option<NextPermit>,
        paid: Option<Reservation>,
    }
}

impl Class {
    /// Paces `stream`: an item is pulled only once there is a permit for it, so that waiting work stays at
    /// its source. The permit's clock starts when the item comes. The stream ends if the class is closed.
    ///
    /// While its source has nothing, a stream keeps one token, but no place under a concurrency limit.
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
            watch: CloseWatch { class: self.clone(), id: STREAMS.fetch_add(1, Relaxed), registered: None },
            waiting: None,
            paid: None,
        }
    }
}

/// Hears of a close also while the stream is in no queue, but waits for its source.
struct CloseWatch {
    class: Class,
    id: u64,
    registered: Option<Waker>,
}

impl CloseWatch {
    /// If the class is not closed, `waker` is woken when it is.
    fn is_closed(&mut self, waker: &Waker) -> bool {
        let core = self.class.core();
        if !self.registered.as_ref().is_some_and(|known| known.will_wake(waker)) {
            core.controls.watch(self.id, Some(waker.clone()));
            self.registered = Some(waker.clone());
        }
        core.controls.check_open().is_err()
    }
}

impl Drop for CloseWatch {
    fn drop(&mut self) {
        self.class.core().controls.watch(self.id, None);
    }
}

/// Waits for one permit, through a full queue too. `paid` is a reservation that has kept only its token.
/// `None` once the class is closed.
async fn next_permit(class: Class, paid: Option<Reservation>) -> Option<Reservation> {
    let ask = if paid.is_some() { Ask::Place } else { Ask::UpTo(1) };
    loop {
        match class.wait_for(ask, None, None).await {
            Ok(grant) => return Some(Reservation::new(&class, grant).with_tokens_of(paid)),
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
            (*this.waiting, *this.paid) = (None, None);
            return Poll::Ready(None);
        }
        let class = &this.watch.class;
        let waiting =
            this.waiting.get_or_insert_with(|| Box::pin(next_permit(class.clone(), this.paid.take())));
        let reserved = ready!(waiting.as_mut().poll(context));
        *this.waiting = None;
        let Some(mut reserved) = reserved else { return Poll::Ready(None) };
        let Poll::Ready(item) = this.stream.poll_next(context) else {
            // Idle streams would otherwise keep all the room from busy ones.
            reserved.give_up_places();
            *this.paid = Some(reserved);
            return Poll::Pending;
        };
        Poll::Ready(item.and_then(|item| Some((reserved.start()?, item))))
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
