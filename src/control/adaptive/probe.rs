//! Moves the limit for a moment, and times the requests that start meanwhile.
//!
//! Behind a queue, latency follows the work in flight. With none it stays, and is the baseline. A dip lowers the
//! limit until no queue is left. A rise doubles it, for a resource that may only have become slower.

use super::tally::{Tally, ratio};

/// A probe admits its requests for this many latencies, or until it has this many for each unit of variation.
const LATENCIES: f64 = 2.7;
const ENOUGH: f64 = 110.0;

/// A dip holds until only this share of them is out, as those would be slowed by what starts after it.
const STRAGGLERS: f64 = 0.3;

/// They are followed for this many latencies. Leaving out the slowest would halve a heavy-tailed mean.
const FOLLOW: f64 = 7.7;

/// Latencies between dips: before the first, and at most. Each that confirms the baseline doubles it.
const PERIOD: (f64, f64) = (10.0, 200.0);

/// What a probe starts from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub(super) in_flight: f64,
    pub(super) pace: f64,
}

/// What it found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Finding {
    pub(super) before: Level,
    pub(super) during: Level,
    pub(super) requests: f64,
    pub(super) is_dip: bool,
    /// Whether work from before was still in the way.
    pub(super) met_backlog: bool,
}

impl Finding {
    /// How far latency followed the work in flight: 1 behind a queue, and 0 with none.
    pub(super) fn elasticity(&self) -> f64 {
        let moved = ratio(self.during.in_flight, self.before.in_flight).ln();
        let moved = if self.is_dip { moved.min(-0.3) } else { moved.max(0.3) };
        ratio(self.during.pace, self.before.pace).ln() / moved
    }
}

#[derive(Clone, Copy, Debug)]
struct Run {
    limit: f64,
    before: Level,
    began: f64,
    /// The requests that start from the one time to the other are its cohort.
    from: f64,
    to: f64,
    has_drained: bool,
    holds_limit: bool,
    /// The ticks in which they start, and what those that have ended did.
    ticks: Tally,
    admitted: f64,
    cohort: Tally,
    ended: f64,
}

/// One tick, as a probe needs it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment {
    pub(super) now: f64,
    pub(super) in_flight: f64,
    pub(super) admitted: f64,
    pub(super) latency: f64,
    pub(super) variation: f64,
}

#[derive(Debug, Default)]
pub(super) struct Probe {
    run: Option<Run>,
    /// The time of day of the next dip, and the dips in a row that have confirmed the baseline.
    due: Option<f64>,
    confirmed: i32,
}

impl Probe {
    pub(super) fn limit(&self) -> Option<f64> {
        self.run.filter(|run| run.holds_limit).map(|run| run.limit)
    }

    pub(super) fn is_rising(&self) -> bool {
        self.run.is_some_and(|run| run.limit > run.before.in_flight)
    }

    pub(super) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub(super) fn due(&self) -> Option<f64> {
        self.due
    }

    /// Plans a dip on a multiple of a power of two seconds, so that those of replicas coincide.
    pub(super) fn plan(&mut self, time_of_day: f64, span: f64) {
        let latencies = (PERIOD.0 * f64::from(self.confirmed).exp2()).min(PERIOD.1);
        let period = (latencies * span.max(0.01)).log2().ceil().exp2();
        let next = ((time_of_day / period).floor() + 1.0) * period;
        // A system clock may step back.
        self.due = Some(self.due.map_or(next, |due| due.min(next))).filter(|_| self.run.is_none());
    }

    pub(super) fn note(&mut self, is_confirmed: bool) {
        self.confirmed = if is_confirmed { (self.confirmed + 1).min(8) } else { 0 };
    }

    pub(super) fn cancel(&mut self) {
        (self.run, self.due) = (None, None);
    }

    pub(super) fn begin(&mut self, now: f64, limit: f64, before: Level) {
        let (from, to, (ticks, cohort)) = (f64::INFINITY, f64::INFINITY, Default::default());
        let (has_drained, holds_limit) = (false, true);
        self.run = Some(Run {
            limit,
            before,
            began: now,
            from,
            to,
            has_drained,
            holds_limit,
            ticks,
            admitted: 0.0,
            cohort,
            ended: 0.0,
        });
        self.due = None;
    }

    /// Takes what a request that began at about `start` has added to its tick.
    pub(super) fn observe(&mut self, start: f64, weight: f64, sample: &Tally) {
        if let Some(run) = self.run.as_mut().filter(|run| run.from < start && start < run.to) {
            run.cohort.add(sample, 1.0);
            run.ended += weight;
        }
    }

    pub(super) fn step(&mut self, tick: &Tally, at: Moment) -> Option<Finding> {
        let (run, long) = (self.run.as_mut()?, LATENCIES * at.latency);
        let is_dip = run.limit <= run.before.in_flight;
        if run.from > at.now {
            run.has_drained = !is_dip || at.in_flight <= (1.3 * run.limit).ceil();
            if run.has_drained || at.now - run.began > 2.0 * long {
                run.from = at.now;
            }
            return None;
        }
        if run.to > at.now {
            run.ticks.add(tick, 1.0);
            run.admitted += at.admitted;
            let is_enough = run.admitted >= ENOUGH * at.variation && run.ticks.length > at.latency / 4.0;
            if is_enough || run.ticks.length > long * if run.admitted >= 2.0 { 1.0 } else { 4.0 } {
                run.to = at.now;
            }
            return None;
        }
        let (out, since) = ((run.admitted - run.ended).max(0.0), at.now - run.to);
        run.holds_limit &= !is_dip || out > STRAGGLERS * run.admitted && since < long;
        // Which tick a request began in is known only roughly, so a few never show up.
        if out > 0.5 + run.admitted.sqrt() / 2.0 && since < FOLLOW * at.latency || since < at.latency / 2.0 {
            return None;
        }
        let Run { before, cohort, ticks, has_drained, .. } = self.run.take()?;
        let during =
            Level { in_flight: ticks.in_flight(), pace: ratio(cohort.took + cohort.lost_time, cohort.work) };
        let met_backlog = !has_drained || cohort.lost > 0.1 * cohort.ended();
        (cohort.served > 0.0).then_some(Finding {
            before,
            during,
            requests: cohort.served,
            is_dip,
            met_backlog,
        })
    }
}
