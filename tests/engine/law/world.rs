//! Classes, their callers, and the resources behind them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use tidegate::{Class, OwnedPermit, Priority};

use crate::support::Rig;

pub const SEEDS: std::ops::Range<u64> = 0..3;

/// What serves a flow's requests.
#[derive(Clone, Copy, Debug)]
pub enum Resource {
    /// The world's workers, behind one queue.
    Workers,
    /// Something with room for everything.
    Ample,
    /// The same, but it fails at once beyond this many requests a second, with a burst of a tenth of that.
    Quota(f64),
    /// It fails this share of requests, whatever the load.
    Flaky(f64),
}

/// One class's traffic. A test changes the fields between runs.
pub struct Flow {
    pub class: Class,
    pub resource: Resource,
    /// Random arrivals a second.
    pub rate: f64,
    /// The mean time that a request takes, and the share that take the second time instead.
    pub service: f64,
    pub slow: (f64, f64),
    /// Callers report an overload after this long. Their work stays in the queue.
    pub deadline: f64,
    quota: (f64, f64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub offered: f64,
    pub admitted: f64,
    pub succeeded: f64,
}

impl Tally {
    pub fn refused(&self) -> f64 {
        1.0 - self.admitted / self.offered
    }

    pub fn served(&self) -> f64 {
        self.succeeded / self.offered
    }
}

enum Event {
    /// With whether its caller calls again as soon as it has an answer.
    Call(usize, bool),
    End(OwnedPermit, bool),
}

pub struct World {
    pub rig: Rig,
    pub flows: Vec<Flow>,
    pub random: fastrand::Rng,
    /// When each worker is next free.
    workers: BinaryHeap<Reverse<Duration>>,
    events: BTreeMap<(Duration, u64), Event>,
    serial: u64,
}

impl World {
    pub fn new(seed: u64, workers: usize) -> Self {
        let (workers, random) =
            (vec![Reverse(Duration::ZERO); workers].into(), fastrand::Rng::with_seed(seed));
        Self { rig: Rig::adaptive(), flows: Vec::new(), random, workers, events: BTreeMap::new(), serial: 0 }
    }

    pub fn add(&mut self, priority: Priority, resource: Resource, rate: f64, service: f64) -> usize {
        let class = self.rig.engine.class(format!("flow {}", self.flows.len()), priority).unwrap();
        self.flows.push(Flow {
            class,
            resource,
            rate,
            service,
            slow: (0.0, 0.0),
            deadline: 1.0,
            quota: (0.0, 0.0),
        });
        self.flows.len() - 1
    }

    /// This many calls come within `time` from now.
    pub fn burst(&mut self, flow: usize, calls: usize, time: f64) {
        for _ in 0..calls {
            let delay = time * self.random.f64();
            self.after(delay, Event::Call(flow, false));
        }
    }

    /// Starts a closed loop.
    pub fn connect(&mut self, flow: usize, connections: usize) {
        (0..connections).for_each(|_| self.after(0.0, Event::Call(flow, true)));
    }

    /// The workers start nothing for this long.
    pub fn stall(&mut self, time: f64) {
        let until = self.rig.clock.now() + Duration::from_secs_f64(time);
        self.workers = self.workers.iter().map(|free| Reverse(free.0.max(until))).collect();
    }

    /// How long the work that the workers have been given will take.
    pub fn backlog(&self) -> f64 {
        self.workers.peek().map_or(0.0, |free| free.0.saturating_sub(self.rig.clock.now()).as_secs_f64())
    }

    /// Returns what became of the calls that each flow made in this time.
    pub fn run(&mut self, time: f64) -> Vec<Tally> {
        for flow in 0..self.flows.len() {
            let mut at = 0.0;
            while self.flows[flow].rate > 0.0 && {
                at -= (1.0 - self.random.f64()).ln() / self.flows[flow].rate;
                at < time
            } {
                self.after(at, Event::Call(flow, false));
            }
        }
        let end = self.rig.clock.now() + Duration::from_secs_f64(time);
        let mut tallies = vec![Tally::default(); self.flows.len()];
        while let Some(first) = self.events.first_entry().filter(|first| first.key().0 < end) {
            let ((at, _), event) = first.remove_entry();
            self.rig.pass(at - self.rig.clock.now());
            match event {
                Event::Call(flow, is_looped) => self.call(flow, is_looped, &mut tallies[flow]),
                Event::End(permit, true) => permit.success(),
                Event::End(permit, false) => permit.overload(),
            }
        }
        self.rig.pass(end - self.rig.clock.now());
        tallies
    }

    fn after(&mut self, delay: f64, event: Event) {
        self.serial += 1;
        self.events.insert((self.rig.clock.now() + Duration::from_secs_f64(delay), self.serial), event);
    }

    fn call(&mut self, flow: usize, is_looped: bool, tally: &mut Tally) {
        tally.offered += 1.0;
        let mut answer_after = self.flows[flow].service;
        if let Ok(permit) = self.flows[flow].class.try_admit_owned() {
            let (latency, succeeds) = self.serve(flow);
            let deadline = self.flows[flow].deadline;
            let succeeds = succeeds && latency <= deadline;
            tally.admitted += 1.0;
            tally.succeeded += f64::from(succeeds);
            answer_after = latency.min(deadline);
            self.after(answer_after, Event::End(permit, succeeds));
        }
        if is_looped {
            self.after(answer_after, Event::Call(flow, true));
        }
    }

    fn serve(&mut self, flow: usize) -> (f64, bool) {
        let (flow, now) = (&mut self.flows[flow], self.rig.clock.now());
        let mean = if self.random.f64() < flow.slow.0 { flow.slow.1 } else { flow.service };
        let time = mean * (0.5 + self.random.f64());
        match flow.resource {
            Resource::Workers => {
                let mut worker = self.workers.peek_mut().unwrap();
                worker.0 = worker.0.max(now) + Duration::from_secs_f64(time);
                ((worker.0 - now).as_secs_f64(), true)
            }
            Resource::Ample => (time, true),
            Resource::Flaky(share) => (time, self.random.f64() >= share),
            Resource::Quota(rate) => {
                let (tokens, last) = flow.quota;
                let tokens = (tokens + (now.as_secs_f64() - last) * rate).min(2.0 + rate / 10.0);
                let is_within = tokens >= 1.0;
                flow.quota = (tokens - f64::from(is_within), now.as_secs_f64());
                if is_within { (time, true) } else { (time / 4.0, false) }
            }
        }
    }
}

/// Each seed with each priority.
pub fn seeds_and_priorities() -> impl Iterator<Item = (u64, Priority)> {
    SEEDS
        .zip(Priority::ALL.into_iter().cycle())
        .chain(SEEDS.map(|seed| seed + 10).zip(Priority::ALL.into_iter().rev()))
}
