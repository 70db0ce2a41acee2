//! Futures run by hand. A task is polled only after it was woken, so a lost wake-up fails the test.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tidegate::{Class, ManualClock, Permit, Reason, Rejected};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

pub struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + Send + 'a>>,
    woken: Arc<Woken>,
    pub output: Option<T>,
    pub polls: u32,
}

pub type Waiter<'a> = Task<'a, Result<Permit<'a>, Rejected>>;

impl<'a, T> Task<'a, T> {
    /// Polls the future for the first time.
    pub fn start(future: impl Future<Output = T> + Send + 'a) -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let mut task = Self { future: Box::pin(future), woken, output: None, polls: 0 };
        task.run();
        task
    }

    /// Polls if the task was woken. Returns whether it did.
    pub fn run(&mut self) -> bool {
        let due = self.output.is_none() && self.woken.0.swap(false, SeqCst);
        if due {
            self.polls += 1;
            let waker = Waker::from(Arc::clone(&self.woken));
            if let Poll::Ready(output) = self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
                self.output = Some(output);
            }
        }
        due
    }

    pub fn is_done(&mut self) -> bool {
        self.run();
        self.output.is_some()
    }

    /// Gives the future a new waker, as a move to another task would.
    pub fn move_to_new_task(&mut self) {
        self.woken = Arc::new(Woken(AtomicBool::new(true)));
        self.run();
    }
}

impl<T> Task<'_, Result<T, Rejected>> {
    pub fn is_admitted(&mut self) -> bool {
        self.is_done() && matches!(self.output, Some(Ok(_)))
    }

    pub fn refusal(&mut self) -> Option<Reason> {
        self.run();
        self.output.as_ref()?.as_ref().err().map(Rejected::reason)
    }
}

pub fn line_up(class: &Class, waiters: usize) -> Vec<Waiter<'_>> {
    (0..waiters).map(|_| Task::start(class.admit())).collect()
}

/// Runs the tasks until none is awake. Gives the number that are done.
pub fn settle<T>(tasks: &mut [Task<'_, T>]) -> usize {
    // The last go first, so that no order of admission is owed to the order of polling.
    while tasks.iter_mut().rev().map(Task::run).filter(|&ran| ran).count() > 0 {}
    tasks.iter().filter(|task| task.output.is_some()).count()
}

/// Moves the clock in steps, with no tick, until every task is done. Gives the time at which each was.
pub fn finish_times<T>(clock: &ManualClock, tasks: &mut [Task<'_, T>], step: Duration) -> Vec<Duration> {
    let mut times = vec![None; tasks.len()];
    for _ in 0..100_000 {
        let done = settle(tasks);
        for (time, task) in times.iter_mut().zip(&*tasks) {
            *time = time.or(task.output.is_some().then(|| clock.now()));
        }
        if done == tasks.len() {
            return times.into_iter().flatten().collect();
        }
        clock.advance(step);
    }
    panic!("a waiter is stranded: {times:?}");
}
