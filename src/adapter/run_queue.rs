//! Puts the runtime's own queue behind admission.
//!
//! A handler that computes without awaiting is admitted and ended in one poll. Other requests then wait in the
//! run queue, where they are neither timed nor in flight. If each admitted request first lets the other ready
//! tasks run, they all reach admission before any of them computes, and the queue shows.
//!
//! That helps only where a handler costs much more than a refusal. So each thread times a few polls, and
//! yields only while its handlers are costly.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

/// What a request may compute and still be cheap: a few times what a server spends on answering a refusal.
const CHEAP_NANOS: u32 = 50_000;

/// A thread yields once its handlers have computed this much more than cheap ones would.
const YIELD_FROM_NANOS: u32 = 500_000;

/// The most that a thread remembers. 2,000 cheap requests wear it off.
const LONGEST_EXCESS_NANOS: u32 = 100_000_000;

/// While handlers are cheap, up to `2^GAP_BITS - 1` requests pass between two that are timed.
const GAP_BITS: u32 = 6;

thread_local! {
    /// The time that handlers took on this thread, less [`CHEAP_NANOS`] for each.
    static EXCESS_NANOS: Cell<u32> = const { Cell::new(0) };
    static UNTIL_NEXT_TIMED: Cell<u32> = const { Cell::new(0) };
    static GAP_SEED: Cell<u32> = const { Cell::new(1) };
}

/// How to start one admitted request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Plain,
    /// With its polls timed.
    Metered,
    /// After the other ready tasks, and with its polls timed.
    AfterYield,
}

/// Whether [`next_start`] will give [`Start::Plain`].
#[inline]
pub(super) fn is_next_plain() -> bool {
    UNTIL_NEXT_TIMED.get() > 0
}

#[inline]
pub(super) fn next_start() -> Start {
    let Some(left) = UNTIL_NEXT_TIMED.get().checked_sub(1) else { return next_metered_start() };
    UNTIL_NEXT_TIMED.set(left);
    Start::Plain
}

#[cold]
fn next_metered_start() -> Start {
    let excess = EXCESS_NANOS.get().saturating_sub(CHEAP_NANOS);
    EXCESS_NANOS.set(excess);
    if excess == 0 {
        // A fixed gap could miss a costly request that comes at a fixed period. The generator is Numerical
        // Recipes' linear congruential one.
        let seed = GAP_SEED.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        GAP_SEED.set(seed);
        UNTIL_NEXT_TIMED.set(seed >> (u32::BITS - GAP_BITS));
    }
    if excess < YIELD_FROM_NANOS { Start::Metered } else { Start::AfterYield }
}

pub(super) fn record_poll(took: Duration) {
    let took = u32::try_from(took.as_nanos()).unwrap_or(u32::MAX);
    let excess = EXCESS_NANOS.get().saturating_add(took).min(LONGEST_EXCESS_NANOS);
    EXCESS_NANOS.set(excess);
    if excess > CHEAP_NANOS {
        UNTIL_NEXT_TIMED.set(0);
    }
}

/// Ends once tokio has run the other ready tasks and looked for new input. Elsewhere it is a plain yield.
///
/// `yield_now` alone ends at its second poll, and servers may poll a request twice before they give way.
pub(super) async fn let_others_run() {
    let mut yielding = pin!(tokio::task::yield_now());
    let mut turn: Option<Arc<Turn>> = None;
    poll_fn(|context| {
        if let Some(turn) = &turn {
            // A future that moved to another task would not be woken.
            let is_over = turn.has_come.load(Ordering::Acquire) || !turn.task.will_wake(context.waker());
            return if is_over { Poll::Ready(()) } else { Poll::Pending };
        }
        let new =
            turn.insert(Arc::new(Turn { has_come: AtomicBool::new(false), task: context.waker().clone() }));
        yielding.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::clone(new))))
    })
    .await;
}

struct Turn {
    has_come: AtomicBool,
    task: Waker,
}

impl Wake for Turn {
    fn wake(self: Arc<Self>) {
        self.has_come.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}
