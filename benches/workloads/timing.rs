//! Times a workload, and checks that the limiter answered as its row claims.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use core_affinity::CoreId;
use cpu_time::ThreadTime;
use tokio::runtime;

use super::work::{Caller, NewCaller, PACE, TASKS, Workload, run_tasks};

/// Calls between two looks at the flag that ends a run.
const BATCH: u64 = 256;

/// A thread that had less of its core than this took turns with another program.
const UNDISTURBED_SHARE: f64 = 0.9;

/// A paced call that took longer was interrupted, and would swamp thousands of others.
const LONGEST_PACED_CALL: Duration = Duration::from_micros(5);

/// What a run did, on all its threads.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    calls: u64,
    admitted: u64,
    /// Summed over the threads.
    nanos: f64,
    pub was_disturbed: bool,
}

impl Tally {
    /// The time of one call, as the thread that makes it sees it.
    pub fn nanos_per_call(&self) -> f64 {
        self.nanos / self.calls as f64
    }

    fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            admitted: self.admitted + other.admitted,
            nanos: self.nanos + other.nanos,
            was_disturbed: self.was_disturbed || other.was_disturbed,
        }
    }
}

impl Workload {
    /// Makes about this many `calls` on each thread.
    pub fn run(&self, threads: usize, calls: u64) -> Result<Tally, String> {
        let tally = match self {
            Self::Admitted(new_caller) | Self::Refused(new_caller) => race(new_caller, threads, calls)?,
            Self::Paced(new_caller) => pace(new_caller(), calls),
            Self::Tasks(new_task) => {
                let runtime =
                    runtime::Builder::new_multi_thread().worker_threads(threads).enable_time().build();
                let runtime = runtime.map_err(|error| format!("tokio cannot start: {error}"))?;
                let (rounds, started) = ((calls * threads as u64).div_ceil(TASKS), Instant::now());
                let admitted = runtime.block_on(run_tasks(new_task, rounds));
                let nanos = started.elapsed().as_nanos() as f64 * threads as f64;
                Tally { calls: rounds * TASKS, admitted, nanos, was_disturbed: false }
            }
        };
        self.verify(tally.calls, tally.admitted).map(|()| tally)
    }
}

/// Runs until the first thread has made `calls`, so that no thread ever has the limiter to itself.
fn race(new_caller: &NewCaller, threads: usize, calls: u64) -> Result<Tally, String> {
    let race = &Race { calls, absent: AtomicUsize::new(threads), over: AtomicBool::new(false) };
    let cores = core_affinity::get_core_ids().filter(|cores| cores.len() >= threads);
    let cores = cores.ok_or_else(|| format!("this machine has no {threads} cores to pin threads to"))?;
    let run_on = |index: u64, core: CoreId| {
        // Two threads that share a core do not contend. A lone one is left free to avoid the engine's.
        let is_placed = threads == 1 || core_affinity::set_for_current(core);
        let tally = race.run(index << 40, new_caller());
        if is_placed { Ok(tally) } else { Err(format!("a thread cannot be pinned to core {}", core.id)) }
    };
    let tallies: Result<Vec<Tally>, String> = thread::scope(|scope| {
        let spawn = |(index, core): (u64, CoreId)| scope.spawn(move || run_on(index, core));
        let runners: Vec<_> = (0..).zip(cores).take(threads).map(spawn).collect();
        runners.into_iter().map(|runner| runner.join().expect("no caller panics")).collect()
    });
    Ok(tallies?.into_iter().reduce(Tally::plus).expect("one thread or more"))
}

struct Race {
    calls: u64,
    /// Threads that are not at the start yet.
    absent: AtomicUsize,
    over: AtomicBool,
}

impl Race {
    fn run(&self, first_call: u64, mut caller: Caller) -> Tally {
        // A barrier that sleeps would give one thread a head start.
        self.absent.fetch_sub(1, Relaxed);
        while self.absent.load(Relaxed) > 0 {
            std::hint::spin_loop();
        }
        let (started, on_core, mut calls, mut admitted) = (Instant::now(), ThreadTime::now(), 0, 0);
        loop {
            admitted += caller(first_call + calls, BATCH);
            calls += BATCH;
            if calls >= self.calls || self.over.load(Relaxed) {
                self.over.store(true, Relaxed);
                let time = started.elapsed();
                let was_disturbed = on_core.elapsed() < time.mul_f64(UNDISTURBED_SHARE);
                return Tally { calls, admitted, nanos: time.as_nanos() as f64, was_disturbed };
            }
        }
    }
}

/// Spins until each call is due, and times it alone, less the time of reading the clock.
fn pace(mut caller: Caller, calls: u64) -> Tally {
    let (start, mut admitted, mut timed, mut nanos) = (Instant::now(), 0, 0_u32, 0.0);
    for call in 0..calls {
        let due = start + PACE * call as u32;
        while Instant::now() < due {}
        let (first, before) = (Instant::now(), Instant::now());
        admitted += caller(call, 1);
        let after = Instant::now();
        if after - first < LONGEST_PACED_CALL {
            timed += 1;
            nanos += (after - before).as_nanos() as f64 - (before - first).as_nanos() as f64;
        }
    }
    let timed_share = f64::from(timed.max(1)) / calls as f64;
    Tally { calls, admitted, nanos: nanos / timed_share, was_disturbed: timed_share < UNDISTURBED_SHARE }
}
