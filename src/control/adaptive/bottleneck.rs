//! One bottleneck: the classes that share it, and the modes that it goes through.

use super::backstop::Backstop;
use super::class::Member;
use super::episode::Alarm;
use super::errors::Errors;
use super::learning::{Learning, Start};
use super::meter::{COLD, Meter, QUEUED, SIGNIFICANT, SOME_QUEUE};
use super::rates::{Move, Rates};
use super::shedding::Shedding;
use super::units::{InFlight, Seconds, WorkRate};
use crate::control::window::{Outside, Window};
use crate::control::{Cause, Mode};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each bottleneck, and it is never moved")]
enum State {
    Learning(Learning),
    /// With how many verdicts' worth of samples it has been calm.
    Healthy(f64),
    Shedding(Shedding),
}

#[derive(Debug)]
pub(super) struct Bottleneck {
    pub(super) meter: Meter,
    pub(super) errors: Errors,
    pub(super) rates: Rates,
    backstop: Backstop,
    state: State,
    /// Whether it was errors that last cut the rates.
    cut_for_errors: bool,
}

impl Bottleneck {
    pub(super) fn cold() -> Self {
        Self::new(Meter::cold(), State::Learning(Learning::new()))
    }

    /// One that is known to have done `peak` in good health.
    pub(super) fn healthy(meter: Meter, peak: WorkRate) -> Self {
        let mut new = Self::new(meter, State::Healthy(0.0));
        new.backstop = Backstop::new(peak);
        new
    }

    fn new(meter: Meter, state: State) -> Self {
        let (errors, rates, backstop) = (Errors::default(), Rates::new(), Backstop::default());
        Self { meter, errors, rates, backstop, state, cut_for_errors: false }
    }

    pub(super) fn read(
        &mut self,
        window: &Window<'_>,
        now: Seconds,
        length: Seconds,
        members: &mut [Member<'_>],
    ) {
        let is_calm = match self.state {
            State::Learning(_) => true,
            State::Healthy(_) => (self.backstop.is_calm() || self.meter.is_young()) && !self.is_throttled(),
            State::Shedding(_) => false,
        };
        self.meter.target = window.target.map(Seconds);
        self.meter.read(now, length, is_calm, members);
    }

    /// Judges what was read, and leaves each class its decision.
    /// `errors_can_wait` leaves errors unanswered while it is being found out whose they are.
    pub(super) fn decide(
        &mut self,
        window: &Window<'_>,
        errors_can_wait: bool,
        members: &mut [Member<'_>],
    ) -> Move {
        self.change_mode(Seconds(window.time_of_day));
        let meter = &self.meter;
        let available = self.shedding().map(|shedding| shedding.capacity.work);
        // Errors behind a queue, or from a burst that overflows one, are for the concurrency limits to answer.
        let is_queued = available.is_some()
            && meter.slowdown(&meter.recent) > QUEUED + meter.error(&meter.recent)
            && meter.round.succeeded > meter.round.failed
            || !self.backstop.is_calm() && meter.recent.succeeded > meter.recent.failed;
        let advice = self.errors.step(meter, is_queued || errors_can_wait, self.is_throttled());
        let chosen = self.rates.choose(meter, advice, self.errors.follows_load, &window.outside);
        self.cut_for_errors = matches!(chosen, Move::Cut(_)) || self.is_throttled();
        self.rates.steer(chosen, meter, self.errors.successes, available, members);
        chosen
    }

    fn change_mode(&mut self, time_of_day: Seconds) {
        let Self { meter, backstop, errors, state, .. } = self;
        match state {
            State::Learning(learning) => match learning.step(meter) {
                Start::Undecided => return backstop.peak = meter.proven(&meter.round),
                Start::Healthy => {
                    (*state, *backstop) =
                        (State::Healthy(0.0), Backstop::new(meter.served.max(backstop.peak)))
                }
                Start::Queued(revision) => {
                    meter.rebase(revision);
                    (meter.recent, *backstop) = (meter.round, Backstop::new(meter.served));
                    // What is served so early is well under the capacity, as the slow requests have yet to end.
                    let first = meter.marginal(meter.served * 2.0);
                    *state = State::Shedding(Shedding::new(meter, first, meter.served, false));
                }
            },
            State::Healthy(calm) => {
                *calm += if backstop.is_calm() { meter.tick.samples / meter.enough() } else { 0.0 };
                meter.uncertainty = meter.uncertainty.min(COLD / SOME_QUEUE / calm.sqrt());
                match backstop.step(meter, 3, backstop.peak, errors.usual) {
                    Some(Alarm::Overload(first)) => {
                        let has_risen = backstop.has_demand_risen(meter);
                        // The response test needs a cut that is deep enough to show.
                        let for_test = meter.marginal(meter.demand_through(2) * (SOME_QUEUE / 2.0));
                        let first = if has_risen { first } else { first.min(for_test) };
                        *state = State::Shedding(Shedding::new(meter, first, backstop.peak, has_risen));
                    }
                    Some(Alarm::Slower) => {
                        meter.rebase_in_doubt(meter.slowdown(&meter.recent));
                        *calm = 0.0;
                    }
                    None => {}
                }
            }
            State::Shedding(shedding) => {
                meter.is_past_youth = true;
                let capacity = shedding.capacity.work.max(meter.served);
                if let Some(Alarm::Overload(first)) =
                    backstop.step(meter, shedding.first, capacity, errors.usual)
                {
                    shedding.widen(first);
                }
                shedding.step(meter, time_of_day, backstop.peak, errors.usual);
                if shedding.first == 3 {
                    backstop.resume(meter, shedding.capacity.work, shedding.was_needless);
                    *state = State::Healthy(0.0);
                }
            }
        }
        follow_faster_resource(meter);
    }

    /// Starts afresh when the classes that caused the trouble have been set apart.
    pub(super) fn acquit(&mut self) {
        if self.is_shedding() {
            self.state = State::Healthy(0.0);
        }
        self.backstop.forget_episode();
        self.meter.forget_suspects();
        self.rates.release();
        self.errors = Errors::default();
    }

    fn shedding(&self) -> Option<&Shedding> {
        if let State::Shedding(shedding) = &self.state { Some(shedding) } else { None }
    }

    pub(super) fn has_demand_risen(&self) -> bool {
        self.backstop.has_demand_risen(&self.meter)
    }

    pub(super) fn is_shedding(&self) -> bool {
        self.shedding().is_some()
    }

    /// Whether errors have cut the rates, and they have not been released since.
    pub(super) fn is_throttled(&self) -> bool {
        self.cut_for_errors && !self.rates.are_released()
    }

    /// The limits of app-limited and of backlogged classes, by priority.
    pub(super) fn limits(&self) -> [(InFlight, InFlight); 3] {
        let meter = &self.meter;
        // The gap lets a class's light keys pass its heavy ones, and other classes pass one under suspicion.
        let with_gap = |limit: InFlight| (limit, limit * SOME_QUEUE.recip());
        let limits = match &self.state {
            State::Learning(learning) => learning.limits(meter).map(with_gap),
            State::Healthy(_) => self.backstop.limits(meter).map(with_gap),
            State::Shedding(shedding) => {
                let backstop = self.backstop.limits(meter);
                [0, 1, 2].map(|priority| {
                    if priority < shedding.first {
                        with_gap(shedding.loose(meter, priority, backstop[priority]))
                    } else {
                        shedding.limits(meter, priority)
                    }
                })
            }
        };
        let widen = |limit: InFlight| (limit + meter.uncounted()).max(meter.parked.trial.unwrap_or_default());
        limits.map(|(app_limited, backlogged)| (widen(app_limited), widen(backlogged)))
    }

    pub(super) fn mode(&self) -> Mode {
        match &self.state {
            _ if self.errors.is_outage() => Mode::Outage,
            State::Learning(_) => Mode::Learning,
            // Whether a start is slow or queued is not known until latency has followed a cut.
            State::Shedding(shedding) if self.meter.is_cold() && !shedding.test.is_load_likely => {
                Mode::Learning
            }
            State::Shedding(shedding) if shedding.is_probing() => Mode::Probing,
            State::Shedding(_) => Mode::Shedding,
            State::Healthy(_) if self.is_throttled() => Mode::Shedding,
            State::Healthy(_) => Mode::Healthy,
        }
    }

    /// Why work is being held back, if it is for more than a moment.
    pub(super) fn cause(&self, outside: &Outside) -> Option<Cause> {
        match outside {
            Outside::Over(name, _) => Some(Cause::Sensor(name.clone())),
            _ if self.is_throttled() => Some(Cause::Errors),
            _ if self.is_shedding() => Some(Cause::Latency),
            Outside::Easing(name) | Outside::Awaited(name) => Some(Cause::Sensor(name.clone())),
            Outside::Clear => None,
        }
    }

    /// The requests that the resource works on at once: as measured while shedding, else the most seen lately.
    pub(super) fn capacity(&self) -> InFlight {
        self.meter.busy(self.shedding().map_or(self.backstop.peak, |shedding| shedding.capacity.work))
    }
}

/// No queue makes work quicker, so latency well under the baselines needs no test. A step is a half at most, as
/// the slow requests may only have yet to end.
fn follow_faster_resource(meter: &mut Meter) {
    for tally in [meter.recent, meter.round] {
        let slowdown = meter.slowdown(&tally).max(meter.crowding(&tally));
        let surely = slowdown * QUEUED * (SIGNIFICANT * meter.error(&tally)).exp();
        if meter.round_ended
            && tally.samples > meter.enough() * 0.5
            && tally.length > meter.baseline() * meter.variance
            && surely < 1.0
        {
            meter.rebase_in_doubt(slowdown.max(0.5));
        }
    }
}
