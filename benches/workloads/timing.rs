//! Times a call on several threads at once, and checks that the limiter answered as the row claims.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

/// Calls between two looks at the flag that ends a run.
const BATCH: u64 = 256;

/// How far a held rate may be off, as a share of it.
const RATE_TOLERANCE: f64 = 0.05;

/// A shorter run is too coarse to show a rate. Only criterion's first warm-up steps are that short.
const SHORTEST_RATED_RUN: Duration = Duration::from_millis(20);

/// A machine that cannot drain a burst in this time cannot offer more than the limit.
const LONGEST_DRAIN: Duration = Duration::from_secs(2);

/// A round is run again if a thread lost its core, which also spoils a rate. A faulty limiter fails them all.
const ATTEMPTS: usize = 5;

/// What a limiter must answer for its time to count.
#[derive(Clone, Copy, Debug)]
pub enum Expect {
    AllAdmitted,
    AllRejected,
    /// This many a second are admitted, and the rest rejected.
    Rate(f64),
}

/// What all the threads of a run did together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    calls: u64,
    admitted: u64,
    /// Sums over the threads: the time that passed, and the part of it on a core.
    time: Duration,
    running: Duration,
}

impl Tally {
    /// The time of one call, as the thread that makes it sees it.
    pub fn nanos_per_call(&self) -> f64 {
        self.time.as_nanos() as f64 / self.calls as f64
    }

    /// Threads that take turns on a core do not contend, so their times mean little.
    pub fn was_disturbed(&self) -> bool {
        self.running < self.time.mul_f64(0.9)
    }
}

/// One thread's part in a race, given the number of its first call.
type RunThread = dyn Fn(&Race, u64) -> Tally + Sync;

/// A limiter and the call to make on it.
pub struct Workload {
    expect: Expect,
    run_thread: Box<RunThread>,
}

impl Workload {
    /// Each thread gets a caller from `new_caller`. It takes a call's number, and says if it was admitted.
    pub fn new<C: FnMut(u64) -> bool>(expect: Expect, new_caller: impl Fn() -> C + Sync + 'static) -> Self {
        // The loop is compiled for each caller, so no dynamic call is timed.
        let run_thread = move |race: &Race, first_call| race.run(expect, first_call, new_caller());
        Self { expect, run_thread: Box::new(run_thread) }
    }

    /// The first attempt that had its cores to itself and answered as expected, or else the last.
    pub fn run(&self, threads: usize, calls: u64) -> Result<Tally, String> {
        let clean =
            (1..ATTEMPTS).flat_map(|_| self.attempt(threads, calls)).find(|tally| !tally.was_disturbed());
        clean.map_or_else(|| self.attempt(threads, calls), Ok)
    }

    /// Runs until the first thread has made `calls`, so that no thread ever has the limiter to itself.
    fn attempt(&self, threads: usize, calls: u64) -> Result<Tally, String> {
        let race = &Race { calls, absent: AtomicUsize::new(threads), over: AtomicBool::new(false) };
        let mut total = Tally::default();
        thread::scope(|scope| {
            let spawn = |index: u64| scope.spawn(move || (self.run_thread)(race, index << 40));
            let runners: Vec<_> = (0..threads as u64).map(spawn).collect();
            for tally in runners.into_iter().map(|runner| runner.join().expect("no caller panics")) {
                total.calls += tally.calls;
                total.admitted += tally.admitted;
                total.time += tally.time;
                total.running += tally.running;
            }
        });
        self.verify(total, total.time / threads as u32).map(|()| total)
    }

    fn verify(&self, tally: Tally, length: Duration) -> Result<(), String> {
        let Tally { calls, admitted, .. } = tally;
        let as_expected = match self.expect {
            Expect::AllAdmitted => admitted == calls,
            Expect::AllRejected => admitted == 0,
            Expect::Rate(_) if length < SHORTEST_RATED_RUN => true,
            Expect::Rate(rate) => {
                let held = admitted as f64 / length.as_secs_f64();
                admitted < calls && (held / rate - 1.0).abs() <= RATE_TOLERANCE
            }
        };
        let fault = || format!("expected {:?}, but {admitted} of {calls} passed in {length:?}", self.expect);
        as_expected.then_some(()).ok_or_else(fault)
    }
}

struct Race {
    calls: u64,
    /// Threads that are not at the start yet.
    absent: AtomicUsize,
    over: AtomicBool,
}

impl Race {
    fn run(&self, expect: Expect, first_call: u64, mut caller: impl FnMut(u64) -> bool) -> Tally {
        // A barrier that sleeps would give one thread a head start.
        self.absent.fetch_sub(1, Relaxed);
        while self.absent.load(Relaxed) > 0 {
            std::hint::spin_loop();
        }
        if let Expect::Rate(_) = expect {
            // The burst that built up since the last run is no part of the rate.
            let since = Instant::now();
            while batch(&mut caller, first_call) == BATCH && since.elapsed() < LONGEST_DRAIN {}
        }
        let (started, on_core, mut calls, mut admitted) = (Instant::now(), ThreadTime::now(), 0, 0);
        loop {
            admitted += batch(&mut caller, first_call + calls);
            calls += BATCH;
            if calls >= self.calls || self.over.load(Relaxed) {
                self.over.store(true, Relaxed);
                return Tally { calls, admitted, time: started.elapsed(), running: on_core.elapsed() };
            }
        }
    }
}

/// Apart, so that each workload's loop is laid out alone, and shows in a profile.
#[inline(never)]
fn batch(caller: &mut impl FnMut(u64) -> bool, first_call: u64) -> u64 {
    (first_call..first_call + BATCH).map(|call| u64::from(caller(call))).sum()
}
