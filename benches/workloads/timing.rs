//! Times a call on several threads at once, and checks that the limiter answered as the row claims.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use core_affinity::CoreId;
use cpu_time::ThreadTime;

/// Calls between two looks at the flag that ends a run.
const BATCH: u64 = 256;

/// How far a held rate may be off, as a share of it.
const RATE_TOLERANCE: f64 = 0.05;

/// A shorter run is too coarse to show a rate. Only criterion's first warm-up steps are that short.
const SHORTEST_RATED_RUN: Duration = Duration::from_millis(20);

/// A machine that cannot drain a burst in this time cannot offer more than the limit.
const LONGEST_DRAIN: Duration = Duration::from_secs(2);

/// A keyed limiter refuses its first key before the others have spent their bursts.
const KEYS_DRAIN: Duration = Duration::from_millis(10);

/// A round is timed again if a thread lost its core. A wrong answer in any attempt fails the benchmark.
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
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    calls: u64,
    admitted: u64,
    /// Sums over the threads: the time that passed, and the part of it on a core.
    time: Duration,
    running: Duration,
    /// When the first thread started, and the last one ended.
    started: Instant,
    ended: Instant,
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

    fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            admitted: self.admitted + other.admitted,
            time: self.time + other.time,
            running: self.running + other.running,
            started: self.started.min(other.started),
            ended: self.ended.max(other.ended),
        }
    }
}

/// One thread's part in a race, given the number of its first call.
type RunThread = dyn Fn(&Race, u64) -> Tally + Sync;

/// Makes this many calls at this rate. Gives the nanoseconds of one, and how many were admitted.
type RunPaced = dyn Fn(u64, f64) -> (f64, u64) + Sync;

/// A limiter and the call to make on it.
pub struct Workload {
    expect: Expect,
    run_thread: Box<RunThread>,
    run_paced: Box<RunPaced>,
}

impl Workload {
    /// Each thread gets a caller from `new_caller`. It takes a call's number, and says if it was admitted.
    pub fn new<C: FnMut(u64) -> bool>(
        expect: Expect,
        new_caller: impl Fn() -> C + Clone + Sync + 'static,
    ) -> Self {
        let new_paced_caller = new_caller.clone();
        let run_paced = move |calls, rate| pace(new_paced_caller(), calls, rate);
        // The loop is compiled for each caller, so no dynamic call is timed.
        let run_thread = move |race: &Race, first_call| race.run(expect, first_call, new_caller());
        Self { expect, run_thread: Box::new(run_thread), run_paced: Box::new(run_paced) }
    }

    /// The first attempt that had its cores to itself, or else the last.
    pub fn run(&self, threads: usize, calls: u64) -> Result<Tally, String> {
        for _ in 1..ATTEMPTS {
            let tally = self.attempt(threads, calls)?;
            if !tally.was_disturbed() {
                return Ok(tally);
            }
        }
        self.attempt(threads, calls)
    }

    /// The nanoseconds of a call, when one thread makes `rate` of them a second. All must be admitted.
    #[allow(dead_code, reason = "criterion has no paced rows")]
    pub fn run_paced(&self, calls: u64, rate: f64) -> Result<f64, String> {
        let (nanos, admitted) = (self.run_paced)(calls, rate);
        if admitted == calls {
            Ok(nanos)
        } else {
            Err(format!("only {admitted} of {calls} paced calls passed"))
        }
    }

    /// Runs until the first thread has made `calls`, so that no thread ever has the limiter to itself.
    fn attempt(&self, threads: usize, calls: u64) -> Result<Tally, String> {
        let race = &Race {
            calls,
            absent: AtomicUsize::new(threads),
            draining: AtomicUsize::new(threads),
            over: AtomicBool::new(false),
        };
        let cores = core_affinity::get_core_ids().filter(|cores| cores.len() >= threads);
        let cores = cores.ok_or_else(|| format!("this machine has no {threads} cores to pin threads to"))?;
        let run_on = |index: u64, core: CoreId| {
            // Two threads that share a core do not contend. A lone one is left free to avoid the engine's.
            let is_placed = threads == 1 || core_affinity::set_for_current(core);
            let tally = (self.run_thread)(race, index << 40);
            if is_placed { Ok(tally) } else { Err(format!("a thread cannot be pinned to core {}", core.id)) }
        };
        let tallies: Result<Vec<Tally>, String> = thread::scope(|scope| {
            let spawn = |(index, core): (u64, CoreId)| scope.spawn(move || run_on(index, core));
            let runners: Vec<_> = (0..).zip(cores).take(threads).map(spawn).collect();
            runners.into_iter().map(|runner| runner.join().expect("no caller panics")).collect()
        });
        let total = tallies?.into_iter().reduce(Tally::plus).expect("one thread or more");
        self.verify(total).map(|()| total)
    }

    fn verify(&self, tally: Tally) -> Result<(), String> {
        let (Tally { calls, admitted, .. }, length) = (tally, tally.ended - tally.started);
        let as_expected = match self.expect {
            Expect::AllAdmitted => admitted == calls,
            Expect::AllRejected => admitted == 0,
            Expect::Rate(_) if length < SHORTEST_RATED_RUN => true,
            Expect::Rate(rate) => {
                let share = admitted as f64 / length.as_secs_f64() / rate;
                // A limiter cannot admit calls that a thread off its core never made.
                let on_core = tally.running.div_duration_f64(tally.time);
                let is_reached =
                    admitted < calls && share >= on_core - RATE_TOLERANCE || tally.was_disturbed();
                is_reached && share <= 1.0 + RATE_TOLERANCE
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
    draining: AtomicUsize,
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
            self.drain(&mut caller, first_call);
        }
        let (started, on_core, mut calls, mut admitted) = (Instant::now(), ThreadTime::now(), 0, 0);
        loop {
            admitted += batch(&mut caller, first_call + calls, BATCH);
            calls += BATCH;
            if calls >= self.calls || self.over.load(Relaxed) {
                self.over.store(true, Relaxed);
                let (ended, running) = (Instant::now(), on_core.elapsed());
                return Tally { calls, admitted, time: ended - started, running, started, ended };
            }
        }
    }

    /// Spends the burst that built up since the last run, which is no part of the rate.
    fn drain(&self, caller: &mut impl FnMut(u64) -> bool, first_call: u64) {
        let mut batches = (first_call..).step_by(BATCH as usize).map(|call| batch(caller, call, BATCH));
        let since = Instant::now();
        batches.find(|&admitted| admitted < BATCH || since.elapsed() > LONGEST_DRAIN);
        let since = Instant::now();
        batches.find(|_| since.elapsed() > KEYS_DRAIN);
        // All start to count together, and until then none lets the burst build up again.
        self.draining.fetch_sub(1, Relaxed);
        batches.find(|_| self.draining.load(Relaxed) == 0);
    }
}

/// Apart, so that each workload's loop is laid out alone, and shows in a profile.
#[inline(never)]
fn batch(caller: &mut impl FnMut(u64) -> bool, first_call: u64, calls: u64) -> u64 {
    (first_call..first_call + calls).map(|call| u64::from(caller(call))).sum()
}

/// Spins until each call is due, and times it alone, less the time of reading the clock.
#[inline(never)]
fn pace(mut caller: impl FnMut(u64) -> bool, calls: u64, rate: f64) -> (f64, u64) {
    /// A longer call was interrupted, and would swamp thousands of others.
    const LONGEST_CALL: Duration = Duration::from_micros(5);
    let (start, mut admitted, mut timed, mut nanos) = (Instant::now(), 0, 0_u32, 0.0);
    for call in 0..calls {
        let due = start + Duration::from_secs_f64(call as f64 / rate);
        while Instant::now() < due {}
        let (first, before) = (Instant::now(), Instant::now());
        admitted += batch(&mut caller, call, 1);
        let after = Instant::now();
        if after - first < LONGEST_CALL {
            timed += 1;
            nanos += (after - before).as_nanos() as f64 - (before - first).as_nanos() as f64;
        }
    }
    (nanos / f64::from(timed), admitted)
}
