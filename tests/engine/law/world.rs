//! Classes, their callers, and the resources behind them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tidegate::{
    Class, Controller, Engine, Entry, ManualClock, Outcome, OwnedPermit, Priority, Reason, Rejected, Terms,
};

use super::cases::{Caller, Case, IS_TRACED};
use super::tally::Tally;
use crate::support::secs;

/// The deadline of a caller who has none.
pub const NEVER: f64 = 1e6;

/// How long a consumer takes to come back with its next job.
const NEXT_JOB: f64 = 0.005;

/// What serves a flow's requests.
#[derive(Clone, Copy, Debug)]
pub enum Resource {
    /// The world's workers, behind one queue.
    Workers,
    /// A worker, which is held while the request waits for the world's one lock and works under it.
    Lock,
    /// A worker, which sends a first chunk after this long. The caller's deadline is for that chunk, and
    /// the workers skip a request whose caller has left.
    Stream(f64),
    /// Something with room for everything.
    Ample,
    /// The same, but it fails at once beyond this many requests a second, with a burst of a tenth of that.
    Quota(f64),
    /// It fails this share of requests, whatever the load.
    Flaky(f64),
    /// The same, and a failure takes a tenth of the time.
    FailsQuickly(f64),
}

/// Traffic of one class. A test changes the fields between runs.
pub struct Flow {
    pub class: Class,
    pub caller: Caller,
    pub resource: Resource,
    /// Random arrivals a second.
    pub rate: f64,
    /// The mean time that a request takes, and the share that take the second time instead.
    pub service: f64,
    pub slow: (f64, f64),
    /// A time differs from its mean by up to this share.
    pub spread: f64,
    /// Callers give up this long after their call. Their work stays in the workers' queue.
    pub deadline: f64,
    /// Each request holds its permit for its service time, and then needs a second one for its work.
    pub is_nested: bool,
    quota: (f64, f64),
    /// Since the run began, and since the last line of the trace.
    tallies: [Tally; 2],
}

/// When a caller calls again.
#[derive(Clone, Copy, PartialEq)]
enum Again {
    Never,
    AfterAnswer,
    AfterAdmission,
}

struct Request {
    flow: usize,
    again: Again,
    began: f64,
    outer: Option<OwnedPermit>,
}

type Admission = Pin<Box<dyn Future<Output = Result<OwnedPermit, Rejected>>>>;

struct Waiter {
    request: Request,
    admission: Admission,
    waker: Waker,
}

/// A waiter is polled only after it was woken, as in a runtime.
struct Wakeup(u64, mpsc::Sender<u64>);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        // The world may be gone.
        let _ = self.1.send(self.0);
    }
}

enum Event {
    Call(usize, Again),
    SecondCall(Request),
    GiveUp(u64),
    /// With the time from it to the end.
    FirstChunk(Request, OwnedPermit, f64),
    /// With no outcome, the permit is dropped.
    End(Request, OwnedPermit, Option<Outcome>),
}

pub struct World {
    pub engine: Engine,
    pub flows: Vec<Flow>,
    pub random: fastrand::Rng,
    /// The longest time from a call to its end so far.
    pub longest: f64,
    caller: Caller,
    clock: ManualClock,
    controller: Controller,
    next_tick: Duration,
    next_trace: Duration,
    /// When each worker is next free, and the lock.
    workers: BinaryHeap<Reverse<Duration>>,
    lock: Duration,
    /// The time of all the work that the workers were given.
    booked: f64,
    events: BTreeMap<(Duration, u64), Event>,
    waiters: BTreeMap<u64, Waiter>,
    woken: (mpsc::Sender<u64>, mpsc::Receiver<u64>),
    serial: u64,
}

impl World {
    pub fn new(case: Case, workers: usize) -> Self {
        let clock = ManualClock::new();
        let (engine, controller) = Engine::builder().clock(clock.clone()).build_manual().unwrap();
        if *IS_TRACED {
            println!("--- {case}, {workers} workers");
        }
        Self {
            next_tick: engine.signal().tick,
            next_trace: if *IS_TRACED { secs(1) } else { Duration::MAX },
            engine,
            flows: Vec::new(),
            random: fastrand::Rng::with_seed(case.seed),
            longest: 0.0,
            caller: case.caller,
            clock,
            controller,
            workers: vec![Reverse(Duration::ZERO); workers].into(),
            lock: Duration::ZERO,
            booked: 0.0,
            events: BTreeMap::new(),
            waiters: BTreeMap::new(),
            woken: mpsc::channel(),
            serial: 0,
        }
    }

    /// Adds a flow with a class of its own, named `flow N`.
    pub fn add(&mut self, priority: Priority, resource: Resource, rate: f64, service: f64) -> usize {
        self.flows.push(Flow {
            class: self.engine.class(format!("flow {}", self.flows.len()), priority).unwrap(),
            caller: self.caller,
            resource,
            rate,
            service,
            slow: (0.0, 0.0),
            spread: 0.5,
            deadline: 1.0,
            is_nested: false,
            quota: (0.0, 0.0),
            tallies: Default::default(),
        });
        self.flows.len() - 1
    }

    pub fn set_deadlines(&mut self, deadline: f64) {
        self.flows.iter_mut().for_each(|flow| flow.deadline = deadline);
    }

    /// This many calls come within `time` from now.
    pub fn burst(&mut self, flow: usize, calls: usize, time: f64) {
        for _ in 0..calls {
            let delay = time * self.random.f64();
            self.after(delay, Event::Call(flow, Again::Never));
        }
    }

    /// Starts a closed loop.
    pub fn connect(&mut self, flow: usize, connections: usize) {
        (0..connections).for_each(|_| self.after(0.0, Event::Call(flow, Again::AfterAnswer)));
    }

    /// Starts a consumer with endless jobs and no deadline, which starts whatever is admitted.
    pub fn consume(&mut self, flow: usize, caller: Caller) {
        (self.flows[flow].caller, self.flows[flow].deadline) = (caller, NEVER);
        self.after(0.0, Event::Call(flow, Again::AfterAdmission));
    }

    /// The workers start nothing for this long.
    pub fn stall(&mut self, time: f64) {
        let until = self.clock.now() + Duration::from_secs_f64(time);
        self.workers = self.workers.iter().map(|free| Reverse(free.0.max(until))).collect();
    }

    /// How long the work that the workers have been given will take.
    pub fn backlog(&self) -> f64 {
        self.workers.peek().map_or(0.0, |free| free.0.saturating_sub(self.clock.now()).as_secs_f64())
    }

    /// As [`run`](Self::run), with the share of the workers that were at work. There must be no stall.
    pub fn run_and_meter(&mut self, time: f64) -> (Vec<Tally>, f64) {
        let before = self.worked();
        (self.run(time), (self.worked() - before) / time / self.workers.len() as f64)
    }

    pub fn run(&mut self, time: f64) -> Vec<Tally> {
        let end = self.clock.now() + Duration::from_secs_f64(time);
        let mut arrivals: Vec<_> = (0..self.flows.len()).map(|flow| self.next_arrival(flow)).collect();
        loop {
            let (arrival, flow) = arrivals.iter().copied().zip(0..).min().unwrap();
            let event = self.events.first_key_value().map_or(Duration::MAX, |(key, _)| key.0);
            let at = arrival.min(event).min(self.next_tick).min(self.next_trace).min(end);
            self.clock.advance(at - self.clock.now());
            if at == self.next_tick {
                self.next_tick += self.controller.tick();
            } else if at == self.next_trace {
                self.trace();
            } else if at == end {
                return self.flows.iter_mut().map(|flow| std::mem::take(&mut flow.tallies[0])).collect();
            } else if at == event {
                let (_, event) = self.events.pop_first().unwrap();
                self.handle(event);
            } else {
                arrivals[flow] = self.next_arrival(flow);
                self.handle(Event::Call(flow, Again::Never));
            }
            while let Ok(waiter) = self.woken.1.try_recv() {
                self.poll(waiter);
            }
        }
    }

    fn now(&self) -> f64 {
        self.clock.now().as_secs_f64()
    }

    fn worked(&self) -> f64 {
        let left = self.workers.iter().map(|free| free.0.saturating_sub(self.clock.now()).as_secs_f64());
        self.booked - left.sum::<f64>()
    }

    fn next_arrival(&mut self, flow: usize) -> Duration {
        let gap = -(1.0 - self.random.f64()).ln() / self.flows[flow].rate;
        Duration::try_from_secs_f64(gap).map_or(Duration::MAX, |gap| self.clock.now() + gap)
    }

    fn after(&mut self, delay: f64, event: Event) {
        self.serial += 1;
        self.events.insert((self.clock.now() + Duration::from_secs_f64(delay), self.serial), event);
    }

    fn time_left(&self, request: &Request) -> f64 {
        (request.began + self.flows[request.flow].deadline - self.now()).max(0.0)
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Call(flow, again) => self.ask(Request { flow, again, began: self.now(), outer: None }),
            Event::SecondCall(request) => self.ask(request),
            Event::GiveUp(waiter) => {
                if let Some(waiter) = self.waiters.remove(&waiter) {
                    self.refuse(waiter.request, false);
                }
            }
            Event::FirstChunk(request, mut permit, rest) => {
                permit.first_chunk();
                self.after(rest, Event::End(request, permit, Some(Outcome::Success)));
            }
            Event::End(request, permit, outcome) => {
                self.longest = self.longest.max(self.now() - request.began);
                for permit in [Some(permit), request.outer].into_iter().flatten() {
                    match outcome {
                        Some(outcome) => permit.finish(outcome),
                        None => drop(permit),
                    }
                }
                if request.again == Again::AfterAnswer {
                    self.after(0.0, Event::Call(request.flow, request.again));
                }
            }
        }
    }

    fn ask(&mut self, request: Request) {
        let Flow { class, caller, .. } = &self.flows[request.flow];
        let entry = match caller {
            Caller::Trying => class.try_admit_owned().map_or_else(Entry::Refused, Entry::Admitted),
            Caller::Waiting => class.enter(None, Terms::default),
            #[cfg(feature = "tokio")]
            Caller::Backlog => {
                let class = class.clone();
                return self.wait(request, Box::pin(async move { class.admit_owned().await }), NEVER);
            }
        };
        match entry {
            Entry::Admitted(permit) => self.start(request, permit),
            Entry::Refused(rejected) => self.refuse(request, rejected.reason() == Reason::Rate),
            Entry::Waiting(waiting) => {
                let time_left = self.time_left(&request);
                self.wait(request, Box::pin(waiting), time_left);
            }
        }
    }

    fn wait(&mut self, request: Request, admission: Admission, time_left: f64) {
        self.serial += 1;
        let id = self.serial;
        let waker = Waker::from(Arc::new(Wakeup(id, self.woken.0.clone())));
        self.waiters.insert(id, Waiter { request, admission, waker });
        if time_left < NEVER / 2.0 {
            self.after(time_left, Event::GiveUp(id));
        }
        self.poll(id);
    }

    fn poll(&mut self, id: u64) {
        let Some(Waiter { admission, waker, .. }) = self.waiters.get_mut(&id) else { return };
        let Poll::Ready(answer) = admission.as_mut().poll(&mut Context::from_waker(waker)) else { return };
        let request = self.waiters.remove(&id).unwrap().request;
        match answer {
            Ok(permit) => self.start(request, permit),
            Err(rejected) => {
                let is_turned_away = rejected.reason() == Reason::Rate && request.began == self.now();
                self.refuse(request, is_turned_away);
            }
        }
    }

    fn count(&mut self, flow: usize, call: Tally) {
        self.flows[flow].tallies.iter_mut().for_each(|tally| *tally += Tally { offered: 1.0, ..call });
    }

    fn refuse(&mut self, Request { flow, again, began, .. }: Request, is_turned_away: bool) {
        self.count(flow, Tally { turned_away: f64::from(is_turned_away), ..Tally::default() });
        self.longest = self.longest.max(self.now() - began);
        match again {
            Again::Never => {}
            Again::AfterAnswer => self.after(self.flows[flow].service, Event::Call(flow, again)),
            Again::AfterAdmission => self.after(NEXT_JOB, Event::Call(flow, again)),
        }
    }

    fn start(&mut self, request: Request, permit: OwnedPermit) {
        let Flow { caller, resource, service, is_nested, .. } = self.flows[request.flow];
        if is_nested && request.outer.is_none() {
            return self.after(service, Event::SecondCall(Request { outer: Some(permit), ..request }));
        }
        if request.again == Again::AfterAdmission {
            self.after(NEXT_JOB, Event::Call(request.flow, request.again));
        }
        let time_left = self.time_left(&request);
        let (answer, rest, is_good) = self.serve(request.flow, time_left);
        let outcome = match answer <= time_left {
            true if is_good => Some(Outcome::Success),
            false if caller == Caller::Waiting => None,
            _ => Some(Outcome::Overload),
        };
        let (succeeds, answer) = (outcome == Some(Outcome::Success), answer.min(time_left));
        let latency = self.now() - request.began + answer;
        self.count(
            request.flow,
            Tally { admitted: 1.0, succeeded: f64::from(succeeds), latency, ..Tally::default() },
        );
        match resource {
            Resource::Stream(_) if succeeds => self.after(answer, Event::FirstChunk(request, permit, rest)),
            _ => self.after(answer, Event::End(request, permit, outcome)),
        }
    }

    /// Returns the time to the answer, how long it streams on, and whether it is a good one.
    fn serve(&mut self, flow: usize, time_left: f64) -> (f64, f64, bool) {
        let (now, queue) = (self.now(), self.backlog());
        let flow = &mut self.flows[flow];
        let mean = if self.random.f64() < flow.slow.0 { flow.slow.1 } else { flow.service };
        let time = mean * (1.0 + flow.spread * (2.0 * self.random.f64() - 1.0));
        match flow.resource {
            Resource::Workers => (self.book(time), 0.0, true),
            Resource::Lock => {
                let blocked = (self.lock.as_secs_f64() - now - queue).max(0.0);
                let answer = self.book(blocked + time);
                self.lock = Duration::from_secs_f64(now + answer);
                (answer, 0.0, true)
            }
            Resource::Stream(first_chunk) => {
                if queue <= time_left {
                    self.book(time);
                }
                (queue + first_chunk, (time - first_chunk).max(0.0), true)
            }
            Resource::Ample => (time, 0.0, true),
            Resource::Flaky(share) => (time, 0.0, self.random.f64() >= share),
            Resource::FailsQuickly(share) if self.random.f64() < share => (time / 10.0, 0.0, false),
            Resource::FailsQuickly(_) => (time, 0.0, true),
            Resource::Quota(rate) => {
                let (tokens, last) = flow.quota;
                let tokens = (tokens + (now - last) * rate).min(2.0 + rate / 10.0);
                let is_within = tokens >= 1.0;
                flow.quota = (tokens - f64::from(is_within), now);
                (if is_within { time } else { time / 4.0 }, 0.0, is_within)
            }
        }
    }

    /// Gives work to the worker that is free first. Returns the time until it is done.
    fn book(&mut self, time: f64) -> f64 {
        let (now, mut worker) = (self.clock.now(), self.workers.peek_mut().unwrap());
        worker.0 = worker.0.max(now) + Duration::from_secs_f64(time);
        self.booked += time;
        (worker.0 - now).as_secs_f64()
    }

    fn trace(&mut self) {
        self.next_trace += secs(1);
        let signal = self.engine.signal();
        let flows = self.flows.iter_mut().map(|flow| {
            let (class, tally) = (flow.class.snapshot(), std::mem::take(&mut flow.tallies[1]));
            format!(
                " | {} asked {} admitted {} served {} in {:.3} s, in flight {} waiters {} alone {} rate {:.0}",
                class.priority,
                tally.offered,
                tally.admitted,
                tally.succeeded,
                tally.mean_latency(),
                class.in_flight,
                class.waiters,
                shown(class.limited_alone),
                class.rate,
            )
        });
        let flows: String = flows.collect();
        println!(
            "{:4.0} s {} {} baseline {} capacity {} limits {} in flight {} backlog {:.2} s{flows}",
            self.now(),
            shown(signal.mode),
            signal.cause,
            shown(signal.baseline),
            shown(signal.capacity),
            signal.concurrency_limits.map(shown).join("/"),
            signal.in_flight,
            self.backlog(),
        );
    }
}

fn shown(value: Option<impl std::fmt::Debug>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.1?}"))
}
