//! The time series behind `--csv` and `--plot`. Everything counts at the time it happens.

use std::mem::take;

use tidegate::Mode;

use super::backend::Backend;
use super::gate::Gate;
use super::scenario::values::{MILLISECOND, Nanos};
use super::setup::Setup;
use super::tally::{Counts, Ended, Times};
use super::traffic::Request;

/// Enough to show a second's event in a run of minutes, and few enough for a small SVG.
const DEFAULT_POINTS: u64 = 150;

/// The shortest round interval that gives no more than the default number of points.
pub fn default_interval(duration: Nanos) -> Nanos {
    let round = (0..8).flat_map(|power| [10, 25, 50].map(|digits| digits * 10_u64.pow(power) * MILLISECOND));
    round.into_iter().find(|interval| interval * DEFAULT_POINTS >= duration).unwrap_or(duration)
}

#[derive(Clone, Copy, Default)]
pub struct GroupPoint {
    pub offered: u64,
    /// Of the offered requests, in service times.
    pub offered_cost: f64,
    pub ended: Counts,
    /// Tokens a second, at the end of the interval.
    pub allowed_rate: Option<f64>,
}

/// One interval.
pub struct Point {
    pub end: Nanos,
    pub length: Nanos,
    pub groups: Vec<GroupPoint>,
    pub p50: Option<Nanos>,
    pub p99: Option<Nanos>,
    pub queued: usize,
    /// Requests a second, at the end of the interval.
    pub capacity: f64,
    /// These three are at the end of the interval. The mode is the first replica's, and the others are sums.
    pub mode: Option<Mode>,
    pub limit: Option<u64>,
    pub waiting: usize,
}

pub struct Series {
    interval: Nanos,
    /// Of the interval under way. `None` after the last.
    end: Option<Nanos>,
    pub points: Vec<Point>,
    groups: Vec<GroupPoint>,
    latency: Times,
}

impl Series {
    pub fn new(setup: &Setup<'_>, interval: Nanos) -> Self {
        let groups = vec![GroupPoint::default(); setup.groups.len()];
        let end = Some(interval.min(setup.duration));
        Self { interval, end, points: Vec::new(), groups, latency: Times::default() }
    }

    pub fn offered(&mut self, request: &Request) {
        let group = &mut self.groups[request.group as usize];
        group.offered += 1;
        group.offered_cost += request.cost;
    }

    pub fn ended(&mut self, ended: &Ended) {
        self.groups[ended.request.group as usize].ended.count(ended.outcome);
        if let Some(admitted) = ended.admitted {
            self.latency.record(ended.at - admitted);
        }
    }

    /// Closes every interval that has ended by `now`.
    pub fn advance(&mut self, now: Nanos, setup: &Setup<'_>, gate: &impl Gate, backend: &Backend<'_>) {
        while let Some(end) = self.end.filter(|end| *end <= now) {
            self.close(end, setup, gate, backend);
            self.end = (end < setup.duration).then(|| (end + self.interval).min(setup.duration));
        }
    }

    fn close(&mut self, end: Nanos, setup: &Setup<'_>, gate: &impl Gate, backend: &Backend<'_>) {
        let groups = self.groups.iter_mut().zip(&setup.groups).map(|(point, group)| GroupPoint {
            allowed_rate: gate.allowed_rate(group.classes.clone()),
            ..take(point)
        });
        let latency = take(&mut self.latency);
        self.points.push(Point {
            end,
            length: end - self.points.last().map_or(0, |point| point.end),
            groups: groups.collect(),
            p50: latency.percentile(50.0),
            p99: latency.percentile(99.0),
            queued: backend.queued(),
            capacity: backend.capacity(end),
            mode: gate.signal(0).and_then(|signal| signal.mode),
            limit: (0..setup.replicas).map(|replica| gate.signal(replica)?.concurrency_limits[1]).sum(),
            waiting: gate.waiting(),
        });
    }
}
