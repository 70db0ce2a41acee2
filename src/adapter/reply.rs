//! An admitted request, from its response's head to the end of its body.

use std::mem;

use super::call::Call;
use super::watch::Watched;
use crate::Outcome;

/// In bytes. A body that knows its length and is no longer than this is ready with its head, and fits a socket's
/// buffer, so no reader needs watching.
const SMALL_BODY: u64 = 64 << 10;

/// Holds a request's place while its response's body is sent. Its latency ends with the body's first chunk.
///
/// Dropping it cancels the permit, unless nobody asked for the body, as after a `HEAD` request.
#[derive(Debug, Default)]
#[must_use]
pub struct Reply {
    call: Call,
    /// The outcome of a body that ends well. `None` once one has been reported.
    outcome: Option<Outcome>,
    /// A server stops polling a body once it has its declared length.
    unsent: u64,
    awaits_reader: bool,
    /// A stream has given its first chunk, so time no longer matters.
    has_begun: bool,
    was_polled: bool,
}

impl Call {
    /// The response's head is ready, and says `outcome`. An error's status ends the call at once. Any other
    /// response holds its place until its body ends. `length` is the body's size in bytes, if it knows that itself.
    #[inline(always)]
    pub fn reply(mut self, status: u16, outcome: Outcome, length: Option<u64>) -> Reply {
        // A caller may keep an error's response while it tries again.
        let has_ended = length == Some(0) || status >= 400 || outcome == Outcome::Overload;
        let is_small = length.is_some_and(|length| length <= SMALL_BODY) && !self.times_body();
        if has_ended {
            self.finish(outcome);
        } else if outcome != Outcome::Success {
            self.stand_aside();
        }
        let (outcome, unsent) = ((!has_ended).then_some(outcome), length.unwrap_or(u64::MAX));
        let mut reply =
            Reply { call: self, outcome, unsent, awaits_reader: false, has_begun: false, was_polled: false };
        if !is_small {
            reply.await_reader();
        }
        reply
    }
}

impl Reply {
    /// Runs one poll of the body. Say what it gave with [`chunk`](Self::chunk), [`end`](Self::end) or
    /// [`fail`](Self::fail).
    #[inline(always)]
    pub fn poll<T>(&mut self, step: impl FnOnce() -> T) -> T {
        self.was_polled = true;
        if mem::take(&mut self.awaits_reader) {
            self.call.watched(|watched| watched.awaits_reader = false);
        }
        self.call.run(step)
    }

    /// The body gave this many bytes. It is the reader's turn until the next poll.
    #[inline]
    pub fn chunk(&mut self, bytes: usize) {
        self.unsent = self.unsent.saturating_sub(bytes as u64);
        if self.unsent == 0 {
            self.end();
        } else if self.call.times_body() || bytes == 0 {
            self.await_reader();
        } else if !mem::replace(&mut self.has_begun, true) {
            self.call.watched(Watched::first_chunk);
        }
    }

    /// The body has ended.
    #[inline]
    pub fn end(&mut self) {
        if let Some(outcome) = self.outcome.take() {
            self.call.finish(outcome);
        }
    }

    /// The body gave an error. That says little about load once a peer sets the pace, or a stream has begun.
    pub fn fail(&mut self) {
        let mut is_aside = false;
        self.call.watched(|watched| is_aside = watched.is_aside);
        self.end_as(if is_aside { Outcome::Ignored } else { self.call.outcome_of_error() });
    }

    /// The body has ended, with an outcome of its own.
    pub(crate) fn end_as(&mut self, outcome: Outcome) {
        self.outcome = self.outcome.and(Some(outcome));
        self.end();
    }

    /// The head declares a length that the body does not know.
    #[cfg(feature = "tower")]
    pub(crate) fn expect(&mut self, length: u64) {
        self.unsent = length;
    }

    /// Starts the reader's turn.
    pub(crate) fn await_reader(&mut self) {
        if self.outcome.is_some() && !self.has_begun {
            self.awaits_reader = true;
            let is_stream = !self.call.times_body();
            self.call.watched(|watched| (watched.awaits_reader, watched.is_stream) = (true, is_stream));
        }
    }
}

impl Drop for Reply {
    #[inline]
    fn drop(&mut self) {
        if !self.was_polled {
            self.end();
        }
    }
}
