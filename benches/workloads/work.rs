//! The shapes that a row's work can have, whoever does it and however it is measured.

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// The hand-off's tasks, and the places that they share.
pub const TASKS: u64 = 64;
pub const PLACES: u32 = 8;

/// How many limiters the row with many has.
pub const MANY: u32 = 1_000;

/// The time from one paced call to the next.
pub const PACE: Duration = Duration::from_micros(500);

/// One thread's way to make calls: given the first one's number and how many, it says how many were admitted.
pub type Caller = Box<dyn FnMut(u64, u64) -> u64>;

pub type NewCaller = Box<dyn Fn() -> Caller + Sync>;

/// Takes a place and gives it back, again and again. Its output is how often it was admitted.
type Task = Pin<Box<dyn Future<Output = u64> + Send>>;

/// A limiter, and what is asked of it.
pub enum Workload {
    /// Threads call flat out, and every call must be admitted.
    Admitted(NewCaller),
    /// The same, and every call must be refused.
    Refused(NewCaller),
    /// One thread calls at [`PACE`], and every call must be admitted.
    Paced(NewCaller),
    /// Makes one of the [`TASKS`], given its number of rounds. Every round must be admitted.
    Tasks(Box<dyn Fn(u64) -> Task>),
}

impl Workload {
    /// A time or a count means nothing unless the limiter answered as its row claims.
    pub fn verify(&self, calls: u64, admitted: u64) -> Result<(), String> {
        let expected = if let Self::Refused(_) = self { 0 } else { calls };
        let fault = || format!("{admitted} of {calls} calls were admitted, and not {expected}");
        (admitted == expected).then_some(()).ok_or_else(fault)
    }
}

/// Each thread has a `new_state` of its own. `call` takes a call's number, and says if it was admitted.
pub fn callers<S: 'static>(
    new_state: impl Fn() -> S + Sync + 'static,
    call: impl Fn(&mut S, u64) -> bool + Copy + Sync + 'static,
) -> NewCaller {
    Box::new(move || {
        let mut state = new_state();
        // The loop is compiled for each `call`, so a batch has one dynamic call.
        Box::new(move |first, calls| {
            (first..first + calls).map(|number| u64::from(call(&mut state, number))).sum()
        })
    })
}

/// All threads call on one `limiter`.
pub fn sharing<L: Send + Sync + 'static>(
    limiter: L,
    call: impl Fn(&L, u64) -> bool + Copy + Sync + 'static,
) -> NewCaller {
    let limiter = Arc::new(limiter);
    callers(move || Arc::clone(&limiter), move |limiter, number| call(limiter, number))
}

/// Whether the call was admitted. The compiler must assume that work ran before `finish`, and that a refusal is read.
#[inline(always)]
pub fn settle<T, E>(answer: Result<T, E>, finish: impl FnOnce(T)) -> bool {
    match answer {
        Ok(admission) => {
            black_box(());
            finish(admission);
            true
        }
        Err(refusal) => {
            black_box(refusal);
            false
        }
    }
}

/// Polls `future` to its end, with no runtime's cost on either side.
#[inline(always)]
pub fn drive<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

/// Runs all the tasks on the current runtime, and says how many of their rounds were admitted.
pub async fn run_tasks(new_task: &dyn Fn(u64) -> Task, rounds: u64) -> u64 {
    let tasks: Vec<_> = (0..TASKS).map(|_| tokio::spawn(new_task(rounds))).collect();
    let mut admitted = 0;
    for task in tasks {
        admitted += task.await.expect("no task panics");
    }
    admitted
}

/// Scatters calls over [`MANY`] limiters, so that two threads do not walk them in step.
#[inline(always)]
pub fn scattered(call: u64) -> usize {
    (((call.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) * u64::from(MANY)) >> 32) as usize
}
