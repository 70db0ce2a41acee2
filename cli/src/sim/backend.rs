//! The protected resource: workers behind one queue. Unless it `cancels`, it goes on serving callers who
//! have given up.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::scenario::values::{Nanos, WEEK, seconds};
use super::scenario::{self, BackendChange, Distribution, QueueOrder};
use super::traffic::{CallId, Random};

/// Sigma of the lognormal: the p99 is 2.8 times the mean, as in a well-behaved service.
const DEFAULT_SPREAD: f64 = 0.5;
const DEFAULT_MAX_SLOWDOWN: f64 = 4.0;

pub struct Job {
    /// `None` if the call was abandoned while queued.
    pub call: Option<CallId>,
    pub cost: f64,
    pub gives_up: Nanos,
}

pub struct Answer {
    /// `None` if the call was abandoned while queued.
    pub call: Option<CallId>,
    pub is_error: bool,
    /// Worker time, less what slowing under the queue added.
    pub work: Nanos,
}

/// Queued calls whose callers have left. They are older than all others, so a count and a sum stand for
/// them, and a queue that grows without end takes no memory.
#[derive(Default)]
struct Abandoned {
    calls: usize,
    cost: f64,
}

impl Abandoned {
    fn take(&mut self) -> Option<Job> {
        (self.calls > 0).then(|| {
            let cost = self.cost / self.calls as f64;
            self.calls -= 1;
            self.cost -= cost;
            Job { call: None, cost, gives_up: 0 }
        })
    }
}

pub struct Backend<'a> {
    spec: &'a scenario::Backend,
    random: Random,
    workers: usize,
    service_time: Nanos,
    error_percent: f64,
    queue: VecDeque<Job>,
    abandoned: Abandoned,
    /// End, call and work. Ends are on a clock that stands still during stalls.
    running: BinaryHeap<Reverse<(Nanos, Option<CallId>, Nanos)>>,
    /// How far that clock is behind once the present stall is over.
    stalled_for: Nanos,
    stalled_until: Nanos,
}

impl<'a> Backend<'a> {
    pub fn new(spec: &'a scenario::Backend, random: Random) -> Self {
        Self {
            spec,
            random,
            workers: spec.workers.0,
            service_time: spec.service_time.0,
            error_percent: spec.errors.0,
            queue: VecDeque::new(),
            abandoned: Abandoned::default(),
            running: BinaryHeap::new(),
            stalled_for: 0,
            stalled_until: 0,
        }
    }

    pub fn queued(&self) -> usize {
        self.queue.len() + self.abandoned.calls
    }

    /// Requests a second, of cost 1.
    pub fn capacity(&self, now: Nanos) -> f64 {
        if now <= self.stalled_until { 0.0 } else { self.workers as f64 / seconds(self.service_time) }
    }

    pub fn next_answer_time(&self) -> Nanos {
        self.running.peek().map_or(Nanos::MAX, |next| next.0.0 + self.stalled_for)
    }

    /// Returns false if the queue is full.
    pub fn submit(&mut self, now: Nanos, job: Job) -> bool {
        if self.running.len() < self.workers {
            self.start(now, job);
        } else if self.spec.queue_limit.is_some_and(|limit| self.queued() >= limit.0) {
            return false;
        } else {
            self.queue.push_back(job);
        }
        true
    }

    /// Notes that a call has timed out.
    pub fn abandon(&mut self, now: Nanos) {
        while self.queue.front().is_some_and(|oldest| oldest.gives_up <= now) {
            if let Some(job) = self.queue.pop_front().filter(|_| !self.spec.cancels) {
                self.abandoned.calls += 1;
                self.abandoned.cost += job.cost;
            }
        }
    }

    /// The time that a request of this cost takes.
    pub fn work(&mut self, cost: f64) -> f64 {
        (self.service_time as f64 * cost * self.draw()).min(WEEK as f64)
    }

    pub fn answer(&mut self, now: Nanos) -> Option<Answer> {
        let Reverse((_, call, work)) = self.running.pop()?;
        let is_error = self.error_percent > 0.0 && self.random.random::<f64>() * 100.0 < self.error_percent;
        self.fill_workers(now);
        Some(Answer { call, is_error, work })
    }

    pub fn change(&mut self, now: Nanos, change: &BackendChange) {
        self.workers = change.workers.map_or(self.workers, |workers| workers.0);
        self.service_time = change.service_time.map_or(self.service_time, |time| time.0);
        self.error_percent = change.errors.map_or(self.error_percent, |errors| errors.0);
        self.fill_workers(now);
    }

    /// Freezes all work, also that in progress.
    pub fn stall(&mut self, now: Nanos, lasts: Nanos) {
        let until = self.stalled_until.max(now + lasts);
        self.stalled_for += until - self.stalled_until.max(now);
        self.stalled_until = until;
    }

    fn fill_workers(&mut self, now: Nanos) {
        while self.running.len() < self.workers {
            let next = match self.spec.queue_order {
                QueueOrder::Fifo => self.abandoned.take().or_else(|| self.queue.pop_front()),
                QueueOrder::Lifo => self.queue.pop_back().or_else(|| self.abandoned.take()),
            };
            let Some(job) = next else { return };
            self.start(now, job);
        }
    }

    fn start(&mut self, now: Nanos, job: Job) {
        let work = self.work(job.cost);
        let slowdown = self.spec.slowdown.map_or(1.0, |slowdown| {
            let most = self.spec.max_slowdown.map_or(DEFAULT_MAX_SLOWDOWN, |most| most.0);
            most.min(1.0 + slowdown.0 * self.queued() as f64 / self.workers as f64)
        });
        let start = now.max(self.stalled_until) - self.stalled_for;
        // Just after the timeout, so that it is no answer.
        let longest = if self.spec.cancels { (job.gives_up + 1).saturating_sub(now) } else { Nanos::MAX };
        self.running.push(Reverse((
            start + longest.min((work * slowdown) as Nanos),
            job.call,
            work as Nanos,
        )));
    }

    /// A factor with a mean of 1.
    fn draw(&mut self) -> f64 {
        match self.spec.distribution {
            Distribution::Constant => 1.0,
            Distribution::Exponential => self.random.sample(Exp1),
            Distribution::Lognormal => {
                let sigma = self.spec.spread.as_ref().map_or(DEFAULT_SPREAD, |spread| spread.get_ref().0);
                (sigma * self.random.sample::<f64, _>(StandardNormal) - sigma * sigma / 2.0).exp()
            }
        }
    }
}

/// The worker time on offer during `window`, in seconds.
pub fn worker_seconds(spec: &scenario::Backend, window: &Range<Nanos>) -> f64 {
    let (mut total, mut since, mut workers) = (0.0, window.start, spec.workers.0);
    for change in spec.changes.iter().map(toml::Spanned::get_ref) {
        let at = change.at.0.clamp(window.start, window.end);
        total += workers as f64 * seconds(at - since);
        (since, workers) = (at, change.workers.map_or(workers, |workers| workers.0));
    }
    total + workers as f64 * seconds(window.end - since)
}
