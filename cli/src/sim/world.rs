//! The event loop of one run: callers, a gate and a backend.

use anyhow::{Context, Result};
use rand::{RngExt, SeedableRng};

use super::arrivals::Arrivals;
use super::backend::{Backend, Job};
use super::calls::{Call, Calls, Stage};
use super::expect::{Finding, Watch};
use super::gate::counter::Counter;
use super::gate::engines::Engines;
use super::gate::{Decision, Gate};
use super::limiter::Limiter;
use super::scenario::values::{MILLISECOND, Nanos};
use super::series::{Point, Series};
use super::setup::Setup;
use super::size;
use super::tally::{Ended, Outcome, Tally};
use super::timers::{Timer, Timers, WAKE_INTERVAL};
use super::traffic::{CallId, Random, Request};
use crate::terminal::progress_bar;

/// Events between two looks at progress and memory.
const EVENTS_PER_CHECK: u64 = 1 << 14;

/// The result of one run.
pub struct Run {
    pub limiter: String,
    /// One for each of `Setup::groups`.
    pub tallies: Vec<Tally>,
    pub findings: Vec<Finding>,
    /// Empty unless an interval was given.
    pub points: Vec<Point>,
}

/// For each setup, a run for each limiter. Shows the progress of them all.
pub fn run_all(
    setups: &[Setup<'_>],
    limiters: &[&str],
    interval: &dyn Fn(&Setup<'_>) -> Option<Nanos>,
) -> Result<Vec<Vec<Run>>> {
    let length = |setup: &Setup<'_>| setup.duration / MILLISECOND;
    let bar =
        progress_bar("simulating", Some(setups.iter().map(length).sum::<u64>() * limiters.len() as u64));
    let mut done = 0;
    let mut run_one = |setup: &Setup<'_>, limiter: &str| {
        let run = run(setup, limiter, interval(setup), &|now| bar.set_position(done + now / MILLISECOND));
        done += length(setup);
        run.with_context(|| format!("limiter {limiter:?}"))
    };
    setups.iter().map(|setup| limiters.iter().map(|limiter| run_one(setup, limiter)).collect()).collect()
}

/// Runs the scenario through one limiter, and tells `progress` the simulated time now and then.
fn run(setup: &Setup<'_>, limiter: &str, step: Option<Nanos>, progress: &dyn Fn(Nanos)) -> Result<Run> {
    let counted = |counter: Counter<'_>| World::new(setup, limiter, step, counter)?.run(progress);
    let engines = match Limiter::named(limiter, setup.scenario) {
        Limiter::None => return counted(Counter::unlimited(setup)),
        Limiter::Counter => return counted(Counter::tuned(setup)),
        Limiter::Fixed(rate) => Engines::fixed_rate(rate, setup)?,
        Limiter::Engine(builder) => Engines::new(&builder, setup)?,
    };
    World::new(setup, limiter, step, engines)?.run(progress)
}

struct World<'a, G: Gate> {
    setup: &'a Setup<'a>,
    limiter: &'a str,
    now: Nanos,
    arrivals: Arrivals<'a>,
    gate: G,
    calls: Calls<G::Pass>,
    backend: Backend<'a>,
    timers: Timers<G::Pass>,
    /// Whether a waiter may have a timeout of its own, and nothing is set to bring the clock to it.
    needs_wake: bool,
    retry_random: Random,
    /// Arrived, and not over yet.
    open_requests: usize,
    tallies: Vec<Tally>,
    watches: Vec<Watch<'a>>,
    series: Option<Series>,
}

impl<'a, G: Gate> World<'a, G> {
    fn new(setup: &'a Setup<'a>, limiter: &'a str, interval: Option<Nanos>, gate: G) -> Result<Self> {
        let backend = &setup.scenario.backend;
        let mut timers = Timers::new();
        for (index, change) in backend.changes.iter().enumerate() {
            timers.set(change.get_ref().at.0, Timer::Change(index));
        }
        for (index, stall) in backend.stalls.iter().enumerate() {
            timers.set(stall.get_ref().at.0, Timer::Stall(index));
        }
        (0..setup.replicas).for_each(|replica| timers.set(0, Timer::Tick(replica)));
        let mut seeds = Random::seed_from_u64(setup.seed);
        Ok(Self {
            setup,
            limiter,
            now: 0,
            backend: Backend::new(backend, Random::from_rng(&mut seeds)),
            retry_random: Random::from_rng(&mut seeds),
            arrivals: Arrivals::new(setup, &mut seeds)?,
            gate,
            calls: Calls::new(),
            timers,
            needs_wake: setup.groups.iter().any(|group| group.wait > Some(0)),
            open_requests: 0,
            tallies: vec![Tally::new(setup.measure_from..setup.duration); setup.groups.len()],
            watches: Watch::all(setup, limiter),
            series: interval.map(|interval| Series::new(setup, interval)),
        })
    }

    /// Goes on past the duration until every request is over, so that each one is counted.
    fn run(mut self, progress: &dyn Fn(Nanos)) -> Result<Run> {
        let mut events: u64 = 0;
        while self.step() {
            events += 1;
            if events.is_multiple_of(EVENTS_PER_CHECK) {
                progress(self.now.min(self.setup.duration));
                let open = self.open_requests.max(self.calls.held());
                size::check_running(self.now, open, self.gate.waiting())?;
            }
        }
        Ok(Run {
            limiter: self.limiter.to_owned(),
            findings: self.watches.iter().flat_map(|watch| watch.findings(self.setup)).collect(),
            tallies: self.tallies,
            points: self.series.map_or_else(Vec::new, |series| series.points),
        })
    }

    /// Handles the next event. Returns false when the run is over.
    fn step(&mut self) -> bool {
        let (timer, answer) = (self.timers.next_time(), self.backend.next_answer_time());
        let (timeout, arrival) = (self.calls.next_timeout(), self.arrivals.next_time());
        self.now = timer.min(answer).min(timeout).min(arrival);
        // Not an event: moving the gate's clock for it would wake waiters, and so change the results.
        if let Some(series) = &mut self.series {
            series.advance(self.now, self.setup, &self.gate, &self.backend);
        }
        if self.now > self.setup.duration && self.open_requests == 0 {
            return false;
        }
        self.gate.advance(self.now);
        if self.now == timer {
            self.fire_timer();
        } else if self.now == answer {
            self.take_answer();
        } else if self.now == timeout {
            self.backend.abandon(self.now);
            self.close(self.calls.oldest, Outcome::TimedOut, 0);
        } else if let Some(request) = self.arrivals.pop() {
            self.open_requests += 1;
            if let Some(series) = &mut self.series {
                series.offered(&request);
            }
            self.attempt(request);
        }
        self.serve_waiters();
        true
    }

    fn fire_timer(&mut self) {
        let (now, backend) = (self.now, &self.setup.scenario.backend);
        match self.timers.pop() {
            Some(Timer::Tick(replica)) => self.tick(replica),
            Some(Timer::Change(index)) => self.backend.change(now, backend.changes[index].get_ref()),
            Some(Timer::Stall(index)) => {
                let stall = backend.stalls[index].get_ref();
                self.backend.stall(now, stall.lasts.0);
                if let Some(every) = stall.every {
                    self.timers.set(now + every.0, Timer::Stall(index));
                }
            }
            Some(Timer::Retry(request)) => self.attempt(request),
            Some(Timer::Untimed(call, lasted)) => self.end(call, Outcome::Succeeded, 0, Some(lasted)),
            Some(Timer::Wake) => self.needs_wake = true,
            None => {}
        }
    }

    fn tick(&mut self, replica: usize) {
        let Some(delay) = self.gate.tick(replica) else { return };
        self.timers.set(self.now.saturating_add(delay.max(1)), Timer::Tick(replica));
    }

    fn take_answer(&mut self) {
        let Some(answer) = self.backend.answer(self.now) else { return };
        match answer.call {
            Some(call) if answer.is_error => self.close(call, Outcome::Failed, 0),
            Some(call) => self.close(call, Outcome::Succeeded, answer.work),
            None => {}
        }
    }

    fn serve_waiters(&mut self) {
        while let Some((request, pass)) = self.gate.next_decided() {
            let waited_in_layer = self.setup.groups[request.group as usize].wait.is_none();
            self.decided(request, pass, waited_in_layer.then_some(request.call));
        }
        if self.needs_wake && self.gate.waiting() > 0 {
            self.needs_wake = false;
            self.timers.set(self.now + WAKE_INTERVAL, Timer::Wake);
        }
    }

    /// The deadline of a request that waits in a layer is running. Other callers wait before they call.
    #[inline]
    fn attempt(&mut self, request: Request) {
        let request = Request { call: self.calls.next_id(), ..request };
        match self.gate.ask(request) {
            Decision::Now(pass) => self.decided(request, pass, None),
            Decision::Later(ticket) if self.setup.groups[request.group as usize].wait.is_none() => {
                let gives_up = self.now + self.setup.scenario.callers.deadline.0;
                self.calls.open(Call { request, gives_up, stage: Stage::Waiting(ticket) });
            }
            Decision::Later(_) => {}
        }
    }

    /// `open` is the request's call, if it has one already.
    #[inline]
    fn decided(&mut self, request: Request, pass: Option<G::Pass>, open: Option<CallId>) {
        let (now, untimed) = (self.now, self.setup.groups[request.group as usize].traffic.untimed);
        if let Some(id) = open.filter(|_| pass.is_none() || untimed) {
            self.calls.close(id);
        }
        let Some(pass) = pass else {
            let (outcome, at) = (Outcome::Rejected, now);
            return self.retry_or_end(Ended { request, outcome, at, admitted: None, useful_work: 0 });
        };
        let gives_up = now + self.setup.scenario.callers.deadline.0;
        let call = Call { request, gives_up, stage: Stage::Admitted(now, pass) };
        if untimed {
            // One that would outlast the run is ended with it, and still counts with its whole length.
            let lasts = self.backend.work(request.cost) as Nanos;
            let ends = (now + lasts).min(self.setup.duration.max(now));
            return self.timers.set(ends, Timer::Untimed(call, lasts));
        }
        let (id, gives_up) = match open.and_then(|id| self.calls.get(id)) {
            Some(waiting) => {
                waiting.stage = call.stage;
                (request.call, waiting.gives_up)
            }
            None => (self.calls.open(call), gives_up),
        };
        if !self.backend.submit(now, Job { call: Some(id), cost: request.cost, gives_up }) {
            self.close(id, Outcome::Failed, 0);
        }
    }

    fn close(&mut self, id: CallId, outcome: Outcome, useful_work: Nanos) {
        if let Some(call) = self.calls.close(id) {
            self.end(call, outcome, useful_work, None);
        }
    }

    /// The call ends now, unless it is said how long it `lasted`.
    fn end(&mut self, call: Call<G::Pass>, outcome: Outcome, useful_work: Nanos, lasted: Option<Nanos>) {
        let mut ended = Ended { request: call.request, outcome, at: self.now, admitted: None, useful_work };
        match call.stage {
            Stage::Waiting(ticket) => self.gate.hang_up(ticket),
            Stage::Admitted(at, pass) => {
                // A layer learns of a timeout only because the request is dropped.
                let in_layer = self.setup.groups[call.request.group as usize].wait.is_none();
                let told = match outcome {
                    Outcome::Succeeded => tidegate::Outcome::Success,
                    Outcome::TimedOut if in_layer => tidegate::Outcome::Cancelled,
                    _ => tidegate::Outcome::Overload,
                };
                self.gate.end(pass, told);
                (ended.admitted, ended.at) = (Some(at), lasted.map_or(self.now, |lasted| at + lasted));
            }
        }
        self.retry_or_end(ended);
    }

    #[inline]
    fn retry_or_end(&mut self, ended: Ended) {
        let Request { group, retries_made, .. } = ended.request;
        if ended.outcome != Outcome::Succeeded && retries_made < self.setup.groups[group as usize].retries {
            let pause =
                self.retry_random.random_range(0..=self.setup.scenario.callers.backoff.0 << retries_made);
            let replica = self.setup.pick_replica(&mut self.retry_random);
            let retry = Request { replica, retries_made: retries_made + 1, ..ended.request };
            return self.timers.set(self.now + pause, Timer::Retry(retry));
        }
        self.open_requests -= 1;
        self.tallies[group as usize].record(&ended);
        for watch in &mut self.watches {
            watch.record(&ended);
        }
        if let Some(series) = &mut self.series {
            series.ended(&ended);
        }
    }
}
