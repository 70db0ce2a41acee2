//! A request as a layer makes it: with a key or none, on any terms, and from a caller who may not stay.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fastrand::Rng;
use tidegate::{Entry, OwnedPermit, Reason, Rejected, Terms, Waiting};

use crate::audit::{Audited, Event, Work};

const KEYS: u64 = 20;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub fn enter(books: &Arc<Audited>, random: &mut Rng) -> Option<Work> {
    let (terms, time) = (Terms::default(), Duration::from_millis(random.u64(..30)));
    let terms =
        [terms, terms.longest(time), terms.deadline(time), terms.longest(Duration::MAX)][random.usize(..4)];
    let answer = match books.class.enter(random.bool().then(|| random.u64(..KEYS)), || terms) {
        Entry::Admitted(permit) => Ok(permit),
        Entry::Refused(rejected) => Err(rejected),
        Entry::Waiting(mut waiting) => match wait(&mut waiting, Duration::from_millis(random.u64(..40))) {
            Some(answer) => answer,
            None if random.bool() => Err(waiting.refuse(Reason::QueueFull)),
            None => {
                books.hang_up(waiting);
                return None;
            }
        },
    };
    books.granted(answer).map(|permit| books.work(permit))
}

/// `None` if the caller's `patience` ends first. It does not look again then, so it may leave an answer behind.
fn wait(waiting: &mut Waiting, patience: Duration) -> Option<Result<OwnedPermit, Rejected>> {
    let (waker, since) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    while let Some(left) = patience.checked_sub(since.elapsed()) {
        if let Poll::Ready(answer) = Pin::new(&mut *waiting).poll(&mut Context::from_waker(&waker)) {
            if answer.is_ok() { Event::AdmittedFromQueue } else { Event::RefusedFromQueue }.note(1);
            return Some(answer);
        }
        thread::park_timeout(left);
    }
    None
}
