//! Overloads that come quickly, such as a 429. They are answered with the rates, and each cut is a test: under a
//! quota the errors stop once fewer calls are made than succeeded before. If they go on, they are the
//! resource's usual share.

use super::meter::{Meter, ROUND_REQUESTS, SLACK};
use super::tally::Tally;
use super::units::{InFlight, PerSecond, Seconds, gain, ratio};

/// This share of errors over the usual one is let be, as in the classic law. Half of it, once load has been
/// shown to be the cause.
const TOLERATED: f64 = 0.1;

/// An alarm takes this many errors beyond the tolerated share, and more if errors are usual (a CUSUM test).
const ALARM: f64 = 4.0;

/// From this share on, errors are never usual.
const NEARLY_ALL: f64 = 0.8;

/// A cut aims at this share of what succeeded. One that is to test a usual share leaves the second at most.
const AIM: f64 = 0.9;
const TEST_DEPTH: f64 = 0.65;

/// The outcomes that tell errors in a tenth of the calls from none.
const TEST_OUTCOMES: f64 = 40.0;

/// A usual share is tested again after this many outcomes and this long, and twice as late each time, so that
/// tests refuse under 1 %.
const RETEST_OUTCOMES: f64 = 5000.0;
const RETEST_TIME: Seconds = Seconds(30.0);

/// An outage starts after this long without a success: longer than a quota's window of a second stays shut.
const OUTAGE_TIME: Seconds = Seconds(1.0);

/// Errors in this many ticks or latencies are more than one burst's overflow. As many good ticks end an outage.
const PERSISTENCE: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Advice {
    Clear,
    Hold,
    /// Keep this share of the calls.
    Cut(f64),
    /// Nearly everything fails, and a few calls must find out when that ends.
    Trickle,
    /// Load is not the cause, or the outage is over.
    Release,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Watching,
    Testing(Test),
    Outage {
        good_ticks: f64,
    },
}

#[derive(Clone, Copy, Debug)]
struct Test {
    /// The time until calls from before the cut have ended.
    lag: Seconds,
    share_before: f64,
    successes_before: PerSecond,
    in_flight_before: InFlight,
    is_deep: bool,
}

#[derive(Debug, Default)]
pub(super) struct Errors {
    /// The share of errors that load does not cause, and the outcomes that it was learned from.
    pub(super) usual: f64,
    outcomes: f64,
    /// The usual share that a test has found, the tests so far, and the share of the wait for the next that is over.
    tested: f64,
    tests: i32,
    waited: f64,
    state: State,
    /// Whether a cut has stopped the errors since the rates were last released.
    pub(super) follows_load: bool,
    /// The errors beyond the tolerated share, the ticks in which they came, and the time that was over it.
    excess: f64,
    window: Tally,
    failing_for: Seconds,
    /// Successes over the last second or so, and the time since the last.
    pub(super) successes: PerSecond,
    dry_for: Seconds,
    /// The most successes at an alarm since the rates were last released. A quota keeps them at that.
    most_successes: PerSecond,
}

impl Errors {
    pub(super) fn tolerated(&self) -> f64 {
        self.usual + if self.follows_load { TOLERATED / 2.0 } else { TOLERATED * (1.0 + self.usual) }
    }

    pub(super) fn is_outage(&self) -> bool {
        matches!(self.state, State::Outage { .. })
    }

    /// `is_queued` leaves the errors to the concurrency limits. `is_throttled` says that rates are cut.
    pub(super) fn step(&mut self, meter: &Meter, is_queued: bool, is_throttled: bool) -> Advice {
        let tick = &meter.tick;
        self.successes.follow(tick.throughput(), gain(tick.length.0, OUTAGE_TIME.0));
        self.dry_for = if tick.succeeded > 0.0 { Seconds::ZERO } else { self.dry_for + tick.length };
        self.follows_load &= is_throttled;
        self.most_successes = if is_throttled { self.most_successes } else { PerSecond::ZERO };
        match self.state {
            State::Outage { good_ticks } => self.in_outage(tick, good_ticks),
            _ if is_queued => {
                (self.state, self.excess, self.window) = (State::Watching, 0.0, Tally::default());
                Advice::Clear
            }
            State::Testing(test) => self.test(meter, test),
            State::Watching => {
                if !is_throttled || self.tested > 0.0 {
                    self.learn(tick);
                }
                self.watch(meter)
            }
        }
    }

    fn learn(&mut self, tick: &Tally) {
        let outcomes = tick.succeeded + tick.failed;
        let at_start = gain(outcomes, self.outcomes + TOLERATED.recip());
        let weight = gain(outcomes, TEST_OUTCOMES / TOLERATED).min(tick.length / OUTAGE_TIME).max(at_start);
        self.outcomes += outcomes;
        // Without the bound, demand that creeps over a quota would be learned.
        self.usual = (self.usual + weight * (share(tick) - self.usual)).min(self.tested + TOLERATED);
        self.waited +=
            (outcomes / RETEST_OUTCOMES).min(tick.length / RETEST_TIME) / f64::from(self.tests).exp2() * 2.0;
        if self.waited > 1.0 {
            (self.tested, self.waited) = (0.0, 0.0);
        }
    }

    fn watch(&mut self, meter: &Meter) -> Advice {
        let tick = &meter.tick;
        let beyond = tick.failed - self.tolerated() * (tick.succeeded + tick.failed);
        self.excess = (self.excess + beyond).max(0.0);
        if self.excess == 0.0 {
            (self.window, self.failing_for) = (Tally::default(), Seconds::ZERO);
            return Advice::Clear;
        }
        self.window.extend(tick);
        self.failing_for += if beyond > 0.0 { tick.length } else { Seconds::ZERO };
        let is_burst = meter.in_flight() > meter.busy(meter.served) + meter.slack()
            && self.failing_for < meter.latency.max(tick.length) * (PERSISTENCE - 0.1);
        let is_measured = self.window.succeeded >= ROUND_REQUESTS || share(&self.window) > self.usual + 0.4;
        let is_alarm = self.excess > ALARM * (1.0 + self.usual / TOLERATED);
        if is_alarm && (is_measured && !is_burst || share(&self.window) >= NEARLY_ALL) {
            return self.cut(meter, None, !self.follows_load);
        }
        if tick.succeeded + tick.failed > 0.0 { Advice::Hold } else { Advice::Clear }
    }

    fn cut(&mut self, meter: &Meter, earlier: Option<Test>, is_deep: bool) -> Advice {
        let window = std::mem::take(&mut self.window);
        (self.excess, self.failing_for) = (0.0, Seconds::ZERO);
        if share(&window) >= NEARLY_ALL {
            let is_outage = self.dry_for > OUTAGE_TIME || self.successes == PerSecond::ZERO;
            self.state = if is_outage { State::Outage { good_ticks: 0.0 } } else { State::Watching };
            return self.cut_to_successes(&window);
        }
        // Tests can pass by chance. Cut after cut with fewer successes and the same few errors is no quota.
        if self.successes < self.most_successes * 0.5 && share(&window) < TOLERATED * PERSISTENCE {
            (self.state, self.usual, self.tested) =
                (State::Watching, share(&window) * AIM, share(&window) * AIM);
            return Advice::Release;
        }
        self.most_successes = self.most_successes.max(self.successes.min(window.throughput()));
        // In a short window, a quota's bucket may have let far more succeed than the quota.
        let is_measured = earlier.is_some() || window.length > OUTAGE_TIME * 0.5;
        let best = earlier.filter(|test| test.is_deep).map_or(PerSecond::ZERO, |test| test.successes_before);
        let successes_before = window.throughput().max(best);
        self.state = State::Testing(Test {
            lag: meter.latency,
            share_before: share(&window),
            successes_before,
            in_flight_before: window.mean_in_flight(),
            is_deep: is_deep && is_measured,
        });
        let kept = AIM * ((1.0 - share(&window)) / (1.0 - self.usual)).min(1.0);
        Advice::Cut(if is_deep { kept.min(TEST_DEPTH) } else { kept })
    }

    fn cut_to_successes(&self, window: &Tally) -> Advice {
        Advice::Cut(
            AIM * ratio((self.successes * window.length).0, window.succeeded + window.failed).min(1.0),
        )
    }

    fn test(&mut self, meter: &Meter, test: Test) -> Advice {
        if test.lag > Seconds::ZERO {
            self.state = State::Testing(Test { lag: test.lag - meter.tick.length, ..test });
            return Advice::Hold;
        }
        self.window.extend(&meter.tick);
        let (window, outcomes) = (self.window, self.window.succeeded + self.window.failed);
        if outcomes < TEST_OUTCOMES && window.length < meter.patience() * PERSISTENCE {
            return Advice::Hold;
        }
        let (now, calls) = (share(&window), PerSecond(ratio(outcomes, window.length.0)));
        let has_stopped = now < (test.share_before * (1.0 - TEST_DEPTH)).max(TOLERATED / 2.0);
        let was_chance = now < self.usual.max(self.tested) * (1.0 + TOLERATED) + TOLERATED / 2.0;
        let within_chance = (AIM - 2.0 / (window.failed + 1.0).sqrt() - TOLERATED / 2.0).max(0.5);
        let is_unmoved = now > test.share_before * within_chance && now < NEARLY_ALL;
        // As much in flight with fewer calls is a bounded queue that is still full.
        let is_full =
            test.in_flight_before > SLACK * 2.0 && window.mean_in_flight() > test.in_flight_before * AIM;
        let is_usual = test.is_deep && is_unmoved && !is_full && calls * AIM < test.successes_before;
        if !(has_stopped || was_chance || is_usual) {
            return self.cut(meter, Some(test), true);
        }
        (self.state, self.window, self.follows_load) = (State::Watching, Tally::default(), has_stopped);
        if has_stopped {
            (self.usual, self.tested) = (self.usual.min(now), 0.0);
            return Advice::Clear;
        } else if was_chance {
            return Advice::Release;
        }
        // The share that raised the alarm was picked for being high, so it counts for less.
        self.usual = (2.0 * now + test.share_before) / 3.0;
        (self.tested, self.waited, self.tests) = (self.usual, 0.0, (self.tests + 1).min(5));
        Advice::Release
    }

    fn in_outage(&mut self, tick: &Tally, good_ticks: f64) -> Advice {
        if share(tick) >= NEARLY_ALL {
            self.state = State::Outage { good_ticks: (good_ticks - 1.0).max(0.0) };
            return self.cut_to_successes(tick);
        }
        let good_ticks = good_ticks + f64::from(tick.succeeded > 0.0);
        if good_ticks >= PERSISTENCE {
            self.state = State::Watching;
            return Advice::Release;
        }
        self.state = State::Outage { good_ticks };
        // Rates would wind up while a call takes its time to fail.
        if good_ticks == 0.0 && tick.in_flight > Seconds::ZERO { Advice::Hold } else { Advice::Trickle }
    }
}

fn share(tally: &Tally) -> f64 {
    ratio(tally.failed, tally.succeeded + tally.failed)
}
