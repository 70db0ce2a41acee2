//! The test of whether load is the cause. Behind a queue, latency follows the work in flight and throughput does
//! not. With no queue it is the other way round. That needs no baseline, so it can overrule a wrong one.

use super::meter::{Meter, QUEUED, SIGNIFICANT, SLACK, SOME_QUEUE};
use super::tally::Tally;
use super::units::{InFlight, Seconds, WorkRate};

/// With no sign that load is the cause, the limits stop at this share of the work in flight until latency has
/// followed. The test counts from the second share down, or from the third if its samples are many.
const FLOOR: f64 = 0.4;
const CUT: f64 = 0.6;
const SLIGHT_CUT: f64 = 0.75;

/// Behind a queue 1 % less in flight takes 1 % off the latency. Under this much it has not responded. The
/// bound is low, as other replicas may be slower to cut.
const ELASTICITY: f64 = 0.35;

/// No queue explains why a resource does less than this share of its best with next to nothing in flight.
const STARVED: f64 = 0.33;

/// Load is not the cause: the resource is slower by this factor, and this much in flight is no queue.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slower {
    pub(super) factor: f64,
    pub(super) in_flight: InFlight,
}

/// One level of load, to compare later ones with.
#[derive(Clone, Copy, Debug)]
struct Level {
    in_flight: InFlight,
    /// The slowdown times the scale, which a new baseline leaves as it is.
    latency: f64,
}

/// How far the limits may go down before latency has followed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Depth {
    /// At a cold start the first level has yet to be measured, as throughput was still rising.
    NotYet,
    ToFloor,
    Freely,
}

#[derive(Debug)]
pub(super) struct ResponseTest {
    before: Level,
    /// The most that has been done since the last verdict.
    best: WorkRate,
    depth: Depth,
    /// What has happened at the present level. Probes do not end it, or frequent ones would allow no verdict.
    stage: Tally,
    since_probe: Seconds,
    /// Whether demand rose or requests timed out.
    pub(super) has_cause: bool,
    /// With that or any other sign that load is the cause, a verdict against it takes two stages in a row.
    pub(super) is_load_likely: bool,
    was_unmoved: bool,
}

impl ResponseTest {
    pub(super) fn new(meter: &Meter, best: WorkRate, has_cause: bool) -> Self {
        let in_flight = meter.round.mean_in_flight().max(meter.in_flight());
        // After an idle time, the recent rounds understate what the resource does.
        let busy = meter.busy(meter.recent.work_rate().max(meter.round.work_rate()));
        // Latency lags behind a queue that is growing, and the work in flight does not.
        let slowdown = meter.slowdown(&meter.round).max(in_flight / busy);
        let before = Level { in_flight, latency: slowdown * meter.scale() };
        let depth = match has_cause {
            true => Depth::Freely,
            false if meter.is_cold() => Depth::NotYet,
            false => Depth::ToFloor,
        };
        Self {
            before,
            best,
            depth,
            stage: Tally::default(),
            since_probe: Seconds::ZERO,
            has_cause,
            is_load_likely: has_cause,
            was_unmoved: false,
        }
    }

    /// What the limits may not go under. A few requests in flight are too few to test with.
    pub(super) fn floor(&self) -> InFlight {
        match self.depth {
            Depth::NotYet => self.before.in_flight,
            Depth::ToFloor => (self.before.in_flight - SLACK * 0.5) * FLOOR,
            Depth::Freely => InFlight::ZERO,
        }
    }

    /// Whether a probe would only delay a verdict.
    pub(super) fn is_under_way(&self, meter: &Meter) -> bool {
        meter.slowdown(&meter.recent) > 2.0 * SOME_QUEUE
            && self.before.in_flight * QUEUED > SLACK
            && self.since_probe < meter.patience() * 4.0
    }

    pub(super) fn note_probe(&mut self) {
        self.since_probe = Seconds::ZERO;
    }

    /// Takes the round that has just ended. `highest` is the highest limit, if every priority is being shed.
    pub(super) fn step(
        &mut self,
        meter: &Meter,
        highest: Option<InFlight>,
        usual_errors: f64,
    ) -> Option<Slower> {
        let (round, before) = (&meter.round, self.before);
        self.since_probe += round.length;
        // Timeouts are evidence enough to go on cutting, and in shadow mode no cut takes hold.
        if round.is_timing_out() || round.shadow_admitted > 0.0 {
            let latency = before.latency.max(meter.crowding(round).min(1e3) * meter.scale());
            self.before = Level { in_flight: round.mean_in_flight().min(before.in_flight * CUT), latency };
            (self.stage, self.has_cause, self.is_load_likely) = (Tally::default(), true, true);
            if self.depth == Depth::NotYet {
                self.depth = Depth::ToFloor;
            }
            return None;
        }
        let drift = (round.mean_in_flight() / self.stage.mean_in_flight()).ln();
        // A cut that is deep enough is judged although it goes deeper, or limits that keep falling never would be.
        let goes_deeper = drift < 0.0 && self.stage.mean_in_flight() < before.in_flight * CUT;
        if !goes_deeper && drift.abs() > 0.25 + (round.mean_in_flight().0 + 1.0).recip() {
            self.stage = Tally::default();
        }
        self.stage.extend(round);
        if self.depth == Depth::NotYet {
            self.hold(meter, round.is_lossy(usual_errors));
            return None;
        }
        // Floors pass the limits. If they leave nothing to cut, steady latency is all the evidence there can be.
        let is_powerless =
            highest.is_some_and(|limit| self.stage.mean_in_flight() > limit * SOME_QUEUE + InFlight(1.0));
        let slower = self
            .starved(meter)
            .filter(|_| !is_powerless)
            .or_else(|| self.judge(meter, is_powerless, usual_errors))?;
        let latency = slower.factor * meter.scale();
        (self.before, self.best) =
            (Level { in_flight: round.mean_in_flight(), latency }, meter.recent.work_rate());
        (self.stage, self.depth, self.was_unmoved) = (Tally::default(), Depth::ToFloor, false);
        Some(slower)
    }

    fn hold(&mut self, meter: &Meter, is_losing: bool) {
        let (stage, slowdown) = (self.stage, meter.slowdown(&self.stage));
        if is_losing || stage.samples >= meter.enough() * FLOOR && stage.length >= meter.settling_time() {
            let factor = meter.crowding(&stage).min(slowdown * QUEUED).max(slowdown / SOME_QUEUE);
            self.before = Level { in_flight: stage.mean_in_flight(), latency: factor * meter.scale() };
            (self.stage, self.depth) = (Tally::default(), Depth::ToFloor);
        }
    }

    /// The way out when noise or timeouts have led the limits all the way down.
    fn starved(&self, meter: &Meter) -> Option<Slower> {
        let (stage, in_flight) = (&self.stage, self.stage.mean_in_flight());
        let (factor, share) =
            (meter.slowdown(stage).min(meter.crowding(stage)), stage.work_rate() / self.best);
        let is_measured = stage.samples >= 2.0 * SLACK.0 && stage.length > meter.settling_time() * 2.0;
        let is_at_bottom = self.floor() < InFlight(2.0) && stage.timed_out == 0.0;
        // A small replica's share of a queue can be that low by chance.
        let had_more = meter.busy(self.best) > in_flight * QUEUED + InFlight(1.0)
            || !self.has_cause && factor > SIGNIFICANT * in_flight.0;
        let does_less = if meter.is_cold() { share < 0.5 } else { share < STARVED && had_more };
        (is_measured && is_at_bottom && does_less && factor > 1.5)
            .then(|| Slower { factor, in_flight: in_flight * (0.5 / share).min(8.0) })
    }

    fn judge(&mut self, meter: &Meter, is_powerless: bool, usual_errors: f64) -> Option<Slower> {
        let (stage, before, in_flight) = (self.stage, self.before, self.stage.mean_in_flight());
        let (slowdown, crowding, error) =
            (meter.slowdown(&stage), meter.crowding(&stage), meter.error(&stage));
        let share = in_flight / before.in_flight;
        let no_response = (ELASTICITY * share.ln()).min(-0.1);
        let was_cut =
            share < if self.is_load_likely { CUT } else { (-5.0 * error).exp().clamp(CUT, SLIGHT_CUT) };
        // Latencies lag behind a queue that is draining, and the work in flight does not.
        let soonest = Level { in_flight, latency: crowding.max(slowdown / SOME_QUEUE) * meter.scale() };
        let has_followed = (soonest.latency / before.latency).ln() < no_response - 1.5 * error;
        if was_cut && has_followed && stage.samples >= meter.enough() * FLOOR {
            (self.before, self.stage, self.was_unmoved) = (soonest, Tally::default(), false);
            self.is_load_likely = !meter.is_cold();
            return None;
        } else if stage.samples < meter.enough() || stage.length < meter.settling_time() * 2.0 {
            return None;
        }
        (self.stage, self.best) = (Tally::default(), self.best.max(meter.proven(&stage)));
        let factor = crowding.min(slowdown * SOME_QUEUE).max(slowdown / SOME_QUEUE);
        let now = Level { in_flight, latency: factor * meter.scale() };
        let change = (now.latency / before.latency).ln();
        // The few requests that every limit has on top make a queue of their own among small replicas.
        let own_queue = if self.is_load_likely { 4.0 / (in_flight.0 + 1.0) } else { 0.0 };
        let is_slow = slowdown > 1.3 + error + own_queue;
        let is_unmoved = change > no_response && change < QUEUED.ln() + error && before.in_flight > SLACK;
        // A request or two in each replica make no queue of six baselines for each.
        let is_beyond_any_queue = slowdown > SLACK.0 * in_flight.0 && in_flight < SLACK * CUT;
        let is_no_queue = is_unmoved && (was_cut || is_powerless) || is_beyond_any_queue;
        if is_slow && is_no_queue && meter.is_steady(&stage) && !stage.is_lossy(usual_errors) {
            let is_confirmed =
                std::mem::replace(&mut self.was_unmoved, true) || !self.is_load_likely || is_beyond_any_queue;
            // All of it is taken, or the rest would pass for a queue and lead the limits down again.
            return is_confirmed.then_some(Slower { factor: slowdown, in_flight: before.in_flight });
        }
        self.was_unmoved = false;
        if !is_slow || share > 1.0 || change < no_response - error || change > QUEUED.ln() {
            self.before = now;
        }
        None
    }
}
