//! Whether a request starts now, later or not at all.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::Handle;

use super::call::Call;
use super::refusal::{Refusal, Wording};
use super::room::{BODY_BYTES, STREAMS};
use super::rules::OutcomeRules;
use super::run_queue::{self, Start};
use super::selection::Treatment;
use super::unread::{MOST_BYTES, Piece};
use crate::{Class, Entry, OwnedPermit, Reason, Rejected, Waiting};

/// In bytes: what holding one more piece of a body costs, however small it is.
const PIECE_OVERHEAD: usize = 128;

/// A wait this short holds up no connection, so any number of HTTP/2 requests may have it.
const BRIEF_WAIT: Duration = Duration::from_millis(25);

static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);

/// What a [`Policy`](super::Policy) says about a request.
#[derive(Debug)]
#[must_use]
pub enum Decision {
    /// Start the handler now.
    Start(Call),
    /// Keep the request until [`Deferred::wait`] ends.
    Defer(Box<Deferred>),
    /// Answer with this, and do not start the handler.
    Refuse(Refusal),
}

impl Decision {
    /// Waits, if need be, until the request may start or is refused. For a request with a body, use
    /// [`Deferred::wait`].
    ///
    /// # Errors
    /// The request is refused.
    pub async fn resolve(self) -> Result<Call, Refusal> {
        match self {
            Self::Start(call) => Ok(call),
            Self::Defer(deferred) => deferred.wait(|_| Poll::Ready(Piece::End)).await,
            Self::Refuse(refusal) => Err(refusal),
        }
    }
}

/// A request's wait for its permit, or for the runtime's other tasks. Dropping it gives up both.
#[derive(Debug)]
#[must_use]
pub struct Deferred {
    pub(super) entry: Entry,
    pub(super) class: Class,
    pub(super) treatment: Treatment,
    pub(super) rules: OutcomeRules,
    pub(super) wording: Wording,
    /// On the engine's clock.
    pub(super) expires: Option<Duration>,
    pub(super) is_http1: bool,
    /// Whether the request has one of a limited number of streams on its connection.
    pub(crate) holds_stream: bool,
}

impl Deferred {
    /// Waits until the request may start. Meanwhile `read_ahead` is to poll the request's body, and keep what it
    /// gives for the handler. A body that lies unread stalls the other requests of an HTTP/2 connection, and on
    /// HTTP/1 hides that the caller has gone.
    ///
    /// # Errors
    /// The request is refused, also if its body breaks off or cannot be held.
    pub async fn wait(
        self,
        read_ahead: impl FnMut(&mut Context<'_>) -> Poll<Piece>,
    ) -> Result<Call, Refusal> {
        let Self { entry, class, treatment, rules, wording, expires, is_http1, holds_stream } = self;
        let (mut answer, start) = match entry {
            Entry::Admitted(permit) => (Ok(permit), Start::AfterYield),
            Entry::Refused(rejected) => (Err(rejected), Start::Plain),
            Entry::Waiting(waiting) => {
                let answer = hold(waiting, &class, is_http1, holds_stream, read_ahead).await;
                (answer, run_queue::next_start())
            }
        };
        if answer.is_ok() && start == Start::AfterYield && !treatment.untimed {
            run_queue::let_others_run().await;
        }
        let is_past_deadline = expires.is_some_and(|expires| class.now() >= expires);
        if is_past_deadline {
            answer = answer.and_then(|permit| permit.refuse(Reason::Deadline));
        }
        match answer {
            Ok(permit) => Ok(Call::new(permit, &treatment, &rules, start != Start::Plain)),
            Err(rejected) => Err(Refusal { is_past_deadline, ..wording.refuse(&class, rejected) }),
        }
    }
}

enum Ending {
    Answered(Result<OwnedPermit, Rejected>),
    CallerGone,
    NoRoom,
}

async fn hold(
    mut waiting: Waiting,
    class: &Class,
    is_http1: bool,
    holds_stream: bool,
    mut read_ahead: impl FnMut(&mut Context<'_>) -> Poll<Piece>,
) -> Result<OwnedPermit, Rejected> {
    let ticket = NEXT_TICKET.fetch_add(1, Ordering::Relaxed);
    let (mut memory, mut stream) = (BODY_BYTES.share(class, ticket), STREAMS.share(class, ticket));
    let has_timer = holds_stream && Handle::try_current().is_ok();
    let mut brief_wait = pin!(has_timer.then(|| tokio::time::sleep(BRIEF_WAIT)));
    let (mut bytes, mut pieces, mut has_ended) = (0, 0, false);
    let ending = poll_fn(|context| {
        while !has_ended && bytes <= MOST_BYTES && pieces * PIECE_OVERHEAD <= MOST_BYTES {
            match read_ahead(context) {
                Poll::Ready(Piece::Data(length)) => (bytes, pieces) = (bytes + length, pieces + 1),
                Poll::Ready(Piece::End) => has_ended = true,
                Poll::Ready(Piece::Broken) => return Poll::Ready(Ending::CallerGone),
                Poll::Pending => break,
            }
        }
        if let Poll::Ready(answer) = Pin::new(&mut waiting).poll(context) {
            return Poll::Ready(Ending::Answered(answer));
        }
        // On HTTP/1 the rest of a long body can lie in its own socket.
        let blocks_window = !is_http1 && bytes.max(pieces * PIECE_OVERHEAD) > MOST_BYTES;
        let is_brief = brief_wait.as_mut().as_pin_mut().is_some_and(|sleep| sleep.poll(context).is_pending());
        let has_no_room = blocks_window
            || memory.poll_lost(bytes + pieces * PIECE_OVERHEAD, context.waker()).is_ready()
            || stream.poll_lost(usize::from(holds_stream && !is_brief), context.waker()).is_ready();
        if has_no_room { Poll::Ready(Ending::NoRoom) } else { Poll::Pending }
    });
    match ending.await {
        Ending::Answered(answer) => answer,
        Ending::NoRoom => Err(waiting.refuse(Reason::QueueFull)),
        // Dropping `waiting` counts the hang-up.
        Ending::CallerGone => Err(Rejected::indefinitely(Reason::QueueFull)),
    }
}
