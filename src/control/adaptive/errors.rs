//! Overloads that come quickly, such as a 429. They are answered with the rates, and the first cut is a test: under a
//! quota the errors stop once fewer calls are made than succeeded before. If they go on, they are the usual share.

use super::tally::{Tally, follow, ratio};

/// This share of errors over the usual one is let be, as in the classic law. Half of it, under a known quota.
const TOLERATED: f64 = 0.1;

/// An alarm takes this many errors beyond the tolerated share, and more if errors are usual (a CUSUM test).
const ALARM: f64 = 4.0;

/// From this share on, errors are never usual. In such an outage, the second figure of calls a second are let through.
const NEARLY_ALL: (f64, f64) = (0.8, 4.0);

/// A cut aims at this share of what succeeded, and a test at the second.
const AIM: (f64, f64) = (0.9, 0.75);

/// A test ends when one answer is likelier than the other by this logarithm of a ratio, or after this many seconds.
const SURE: (f64, f64) = (4.0, 10.0);

/// A usual share is tested again after this many seconds of calls.
const RETEST: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Advice {
    Clear,
    Hold,
    /// Make no more than this many calls a second.
    Cut(f64),
    /// Load is not the cause, or the outage is over.
    Release,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Watching,
    /// With the time until calls from before the cut are over, and the share of errors before it.
    Testing(f64, f64),
    /// With the ticks in a row that saw successes.
    Outage(u8),
}

#[derive(Debug, Default)]
pub(super) struct Errors {
    state: State,
    /// The share that load does not cause, the most that a test has allowed for, and the time since that.
    pub(super) usual: f64,
    tested: (f64, f64),
    /// The successes a second at which errors were seen to stop.
    pub(super) quota: Option<f64>,
    /// The errors beyond the tolerated share, and the ticks in which they came.
    excess: f64,
    run: Tally,
    /// The last second or so, and the time since the last success.
    recent: Tally,
    dry_for: f64,
}

impl Errors {
    pub(super) fn is_outage(&self) -> bool {
        matches!(self.state, State::Outage(_))
    }

    /// Successes a second.
    pub(super) fn successes(&self) -> f64 {
        ratio(self.recent.served, self.recent.length)
    }

    /// `is_queued` says that latency shows a queue, which may overflow. `is_throttled` says that rates are cut.
    pub(super) fn step(&mut self, tick: &Tally, latency: f64, is_queued: bool, is_throttled: bool) -> Advice {
        self.recent.roll((-tick.length).exp(), tick);
        self.dry_for = if tick.served > 0.0 { 0.0 } else { self.dry_for + tick.length };
        // A quota that seems to shrink and shrink is tested again.
        let successes = self.successes();
        self.quota.take_if(|quota| !is_throttled || successes < 0.6 * *quota);
        let advice;
        (self.state, advice) = match self.state {
            State::Outage(_) if tick.failing() >= NEARLY_ALL.0 => {
                (State::Outage(0), Advice::Cut((AIM.0 * successes).max(NEARLY_ALL.1)))
            }
            State::Outage(2) if tick.served > 0.0 => (State::Watching, Advice::Release),
            State::Outage(good) => (State::Outage(good + u8::from(tick.served > 0.0)), Advice::Clear),
            State::Testing(lag, was) if lag > 0.0 => (State::Testing(lag - tick.length, was), Advice::Hold),
            State::Testing(_, before) => self.test(tick, before),
            State::Watching => self.watch(tick, latency, is_queued, is_throttled),
        };
        advice
    }

    fn watch(&mut self, tick: &Tally, latency: f64, is_queued: bool, is_throttled: bool) -> (State, Advice) {
        if !is_throttled && !is_queued {
            follow(&mut self.usual, tick.failing(), tick.ended().min(100.0), 400.0);
            self.tested.1 += tick.length.min(tick.ended() / 100.0);
            // Without the bound, demand that creeps over a quota would be learned.
            self.usual = self.usual.min(self.tested.0 * f64::from(self.tested.1 < RETEST) + TOLERATED);
        }
        // The limit answers a queue that overflows, and keeps the order of priority.
        let margin = self.quota.map_or(if is_queued { 1.0 } else { TOLERATED }, |_| TOLERATED / 2.0);
        let tolerated = (self.usual * (1.0 + TOLERATED) + margin).min(NEARLY_ALL.0);
        self.excess = (self.excess + tick.failed - tolerated * tick.ended() - tick.length / 2.0).max(0.0);
        self.run.roll(f64::from(self.excess > 0.0), tick);
        // One burst's overflow is over within a few latencies.
        let has_lasted = self.run.length > 3.0 * latency.max(tick.length) && self.run.ended() >= 16.0;
        let is_dead = self.run.served == 0.0 && self.run.failed >= 12.0;
        if self.excess < ALARM * (1.0 + self.usual / TOLERATED) || !has_lasted && !is_dead {
            let is_rising = self.excess * tick.ended() > 0.0;
            return (State::Watching, if is_rising { Advice::Hold } else { Advice::Clear });
        }
        let (run, _) = (std::mem::take(&mut self.run), std::mem::take(&mut self.excess));
        let calls = ratio(run.served, run.length).clamp(0.6 * self.successes(), 1.2 * self.successes())
            / (1.0 - self.usual);
        match run.failing() >= NEARLY_ALL.0 {
            true if self.dry_for > 1.0 || self.successes() == 0.0 => {
                (State::Outage(0), Advice::Cut(NEARLY_ALL.1))
            }
            true => (State::Watching, Advice::Cut((AIM.0 * self.successes()).max(NEARLY_ALL.1))),
            false if self.quota.is_some() => (State::Watching, Advice::Cut(AIM.0 * calls)),
            // A quota's window may stay shut for a while after the cut.
            false => (State::Testing(latency + 0.3, run.failing()), Advice::Cut(AIM.1 * calls)),
        }
    }

    /// Wald's sequential test, between errors that stay and errors that stop.
    fn test(&mut self, tick: &Tally, before: f64) -> (State, Advice) {
        self.run.add(tick, 1.0);
        let (stays, stops) = (0.6 * before, (self.usual + 0.08 * before).min(0.25 * before));
        let Tally { failed, served, .. } = self.run;
        let evidence = failed * (stays / stops).ln() + served * ((1.0 - stays) / (1.0 - stops)).ln();
        if evidence.abs() < SURE.0 && self.run.length < SURE.1 {
            return (self.state, Advice::Hold);
        }
        let now = std::mem::take(&mut self.run).failing();
        self.quota = (evidence < 0.0).then_some(self.successes() / AIM.1);
        let stayed = now.max(before).min(0.9 * NEARLY_ALL.0);
        self.usual = if evidence < 0.0 { now.min(TOLERATED) } else { stayed };
        self.tested = (self.usual * f64::from(self.quota.is_none()), 0.0);
        (State::Watching, if self.quota.is_some() { Advice::Clear } else { Advice::Release })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1,000 calls a second are wanted, and `served` says how many of those that are made succeed.
    fn tested(served: impl Fn(f64) -> f64) -> Errors {
        let (mut errors, mut calls) = (Errors::default(), 1000.0);
        for _ in 0..40 {
            let (served, failed) = (served(calls) / 20.0, (calls - served(calls)) / 20.0);
            let tick = Tally { length: 0.05, served, failed, ..Tally::default() };
            match errors.step(&tick, 0.01, false, calls < 1000.0) {
                Advice::Cut(allowed) => calls = allowed,
                Advice::Release => calls = 1000.0,
                Advice::Clear | Advice::Hold => {}
            }
        }
        errors
    }

    #[test]
    fn a_cut_tells_a_quota_from_usual_errors_and_from_an_outage() {
        let (quota, usual) = (tested(|calls| calls.min(500.0)), tested(|calls| calls / 2.0));
        assert!(quota.quota.is_some() && quota.usual < TOLERATED, "{quota:?}");
        assert!(usual.quota.is_none() && usual.usual > 0.45, "{usual:?}");
        assert!(tested(|_| 0.0).is_outage());
    }
}
