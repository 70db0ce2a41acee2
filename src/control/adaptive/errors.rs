//! Overloads that come quickly, such as a 429. They are answered with the rates, and the first cut is a test: under a
//! quota the errors stop once fewer calls are made than succeeded before. If they go on, they are the usual share.

use super::tally::{follow, ratio};

/// This share of errors over the usual one is let be, as in the classic law. Half of it, under a known quota.
const TOLERATED: f64 = 0.1;

/// An alarm takes this many errors beyond the tolerated share, and more if errors are usual (a CUSUM test).
const ALARM: f64 = 4.0;

/// From this share on, errors are never usual.
const NEARLY_ALL: f64 = 0.8;

/// A cut aims at this share of what succeeded, and a test at the second.
const AIM: (f64, f64) = (0.9, 0.75);

/// In seconds: a quota's window may stay shut for this long after a cut.
const WINDOW: f64 = 1.0;

/// A test ends when one answer is likelier than the other by this logarithm of a ratio.
const SURE: f64 = 5.0;

/// A usual share is tested again after this many outcomes, and twice as late each time.
const RETEST: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Advice {
    Clear,
    Hold,
    /// Make no more than this many calls a second.
    Cut(f64),
    /// Load is not the cause, or the outage is over.
    Release,
}

/// The quick outcomes of one tick.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outcomes {
    pub(super) length: f64,
    pub(super) succeeded: f64,
    pub(super) failed: f64,
}

impl Outcomes {
    fn add(&mut self, other: &Self, kept: f64) {
        self.length = kept * self.length + other.length;
        self.succeeded = kept * self.succeeded + other.succeeded;
        self.failed = kept * self.failed + other.failed;
    }

    fn share(&self) -> f64 {
        ratio(self.failed, self.succeeded + self.failed)
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Watching,
    /// With the time until calls from before the cut are over, the share before it, and the evidence that it stays.
    Testing { lag: f64, share: f64, evidence: f64 },
    /// With the ticks in a row that saw successes.
    Outage(f64),
}

#[derive(Debug, Default)]
pub(super) struct Errors {
    state: State,
    /// The share that load does not cause, the most that a test has allowed for, and the outcomes until the next.
    usual: f64,
    tested: f64,
    until_retest: f64,
    tests: i32,
    has_quota: bool,
    /// The errors beyond the tolerated share, and the ticks in which they came.
    excess: f64,
    run: Outcomes,
    /// The last second or so, and the time since the last success.
    recent: Outcomes,
    dry_for: f64,
}

impl Errors {
    pub(super) fn tolerated(&self) -> f64 {
        self.usual + if self.has_quota { TOLERATED / 2.0 } else { TOLERATED * (1.0 + self.usual) }
    }

    pub(super) fn has_quota(&self) -> bool {
        self.has_quota
    }

    pub(super) fn is_outage(&self) -> bool {
        matches!(self.state, State::Outage(_))
    }

    /// Successes a second.
    pub(super) fn successes(&self) -> f64 {
        ratio(self.recent.succeeded, self.recent.length)
    }

    /// `is_queued` leaves the errors to the limit. `is_throttled` says that rates are cut.
    pub(super) fn step(
        &mut self,
        tick: Outcomes,
        latency: f64,
        is_queued: bool,
        is_throttled: bool,
    ) -> Advice {
        self.recent.add(&tick, (-tick.length / WINDOW).exp());
        self.dry_for = if tick.succeeded > 0.0 { 0.0 } else { self.dry_for + tick.length };
        self.has_quota &= is_throttled;
        match self.state {
            State::Outage(good_ticks) => self.in_outage(tick, good_ticks),
            State::Testing { lag, share, evidence } if lag > 0.0 => {
                self.state = State::Testing { lag: lag - tick.length, share, evidence };
                Advice::Hold
            }
            State::Testing { share, evidence, .. } => self.test(tick, share, evidence),
            State::Watching => self.watch(tick, latency, is_queued, is_throttled),
        }
    }

    fn watch(&mut self, tick: Outcomes, latency: f64, is_queued: bool, is_throttled: bool) -> Advice {
        let outcomes = tick.succeeded + tick.failed;
        if !is_throttled && !is_queued {
            follow(&mut self.usual, tick.share(), outcomes.min(100.0), 400.0);
            // Without the bound, demand that creeps over a quota would be learned.
            self.usual = self.usual.min(self.tested + TOLERATED);
            self.until_retest -= outcomes.min(100.0 * tick.length);
            self.tested = if self.until_retest < 0.0 { 0.0 } else { self.tested };
        }
        self.excess =
            if is_queued { 0.0 } else { (self.excess + tick.failed - self.tolerated() * outcomes).max(0.0) };
        if self.excess == 0.0 {
            self.run = Outcomes::default();
            return Advice::Clear;
        }
        self.run.add(&tick, 1.0);
        let (run, is_alarm) = (self.run, self.excess > ALARM * (1.0 + self.usual / TOLERATED));
        // One burst's overflow is over within a few latencies.
        let has_lasted = run.length > 3.0 * latency.max(tick.length) && run.succeeded + run.failed >= 16.0;
        if !is_alarm || !has_lasted && run.share() < NEARLY_ALL {
            return if outcomes > 0.0 { Advice::Hold } else { Advice::Clear };
        }
        (self.excess, self.run) = Default::default();
        let successes =
            if run.share() < NEARLY_ALL { ratio(run.succeeded, run.length) } else { self.successes() };
        if run.share() >= NEARLY_ALL && (self.dry_for > WINDOW || self.successes() == 0.0) {
            self.state = State::Outage(0.0);
        } else if !self.has_quota && run.share() < NEARLY_ALL {
            self.state = State::Testing { lag: latency + WINDOW / 2.0, share: run.share(), evidence: 0.0 };
            return Advice::Cut(AIM.1 * successes / (1.0 - self.usual));
        }
        Advice::Cut(AIM.0 * successes / (1.0 - self.usual))
    }

    /// Wald's sequential test, between errors that stay and errors that stop.
    fn test(&mut self, tick: Outcomes, share: f64, evidence: f64) -> Advice {
        self.run.add(&tick, 1.0);
        let (stays, stops) = (0.8 * share, (self.usual + 0.1 * share).min(0.4 * share));
        let evidence = evidence
            + tick.failed * (stays / stops).ln()
            + tick.succeeded * ((1.0 - stays) / (1.0 - stops)).ln();
        if evidence.abs() < SURE && self.run.length < 10.0 * WINDOW {
            self.state = State::Testing { lag: 0.0, share, evidence };
            return Advice::Hold;
        }
        let now = std::mem::take(&mut self.run).share();
        (self.state, self.has_quota) = (State::Watching, evidence < 0.0);
        if self.has_quota {
            (self.usual, self.tested) = (self.usual.min(now), 0.0);
            return Advice::Clear;
        }
        self.usual = ((now + share) / 2.0).min(share);
        (self.tested, self.until_retest) = (self.usual, RETEST * f64::from(self.tests).exp2());
        self.tests = (self.tests + 1).min(5);
        Advice::Release
    }

    fn in_outage(&mut self, tick: Outcomes, good_ticks: f64) -> Advice {
        if tick.share() >= NEARLY_ALL {
            self.state = State::Outage(0.0);
            return Advice::Cut(AIM.0 * self.successes());
        }
        let good_ticks = good_ticks + f64::from(tick.succeeded > 0.0);
        self.state = if good_ticks < 3.0 { State::Outage(good_ticks) } else { State::Watching };
        if self.is_outage() { Advice::Clear } else { Advice::Release }
    }
}
