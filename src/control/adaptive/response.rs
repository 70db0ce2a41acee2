//! The test of whether load is the cause. Behind a queue, latency follows the work in flight. With no queue
//! it stays as it is. That needs no baseline, so it can overrule a wrong one.
//!
//! The limits may about halve the work in flight, and go no further until the response has been measured.

use super::meter::{HEALTHY_SLOWDOWN, Meter, SIGNIFICANT, SLACK, SOME_QUEUE};
use super::tally::Tally;
use super::units::{InFlight, Seconds, WorkRate, ratio};

/// The limits stop at this share of the work in flight, and the test counts from the second share down.
const FLOOR: f64 = 0.4;
const CUT: f64 = 0.58;

/// Behind a queue 1 % less in flight takes 1 % off the latency. Under this much it has not responded. The
/// bound is low, as other replicas may be slower to cut.
const ELASTICITY: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Finding {
    Nothing,
    /// Latency has not followed, and stays at this many baselines.
    NotLoad(f64),
}

/// One level of load, to compare later ones with.
#[derive(Clone, Copy, Debug, Default)]
struct Level {
    in_flight: InFlight,
    work: WorkRate,
    /// The slowdown times the scale, which a new baseline leaves as it is; and its relative error.
    latency: f64,
    error: f64,
}

impl Level {
    /// The recent slowdown, as far as the last round agrees with it.
    fn current(meter: &Meter) -> Self {
        let (round, recent) = (&meter.round, &meter.recent);
        let (last, noise) =
            (meter.slowdown(round).max(meter.crowding(round)), (SIGNIFICANT * meter.error(round)).exp());
        let latency = meter.slowdown(recent).min(last * noise.sqrt()).max(last / noise) * meter.scale();
        Self {
            in_flight: round.mean_in_flight(),
            work: recent.work_rate(),
            latency,
            error: meter.error(recent),
        }
    }

    fn of(meter: &Meter, tally: &Tally) -> Self {
        let latency = (meter.slowdown(tally) * meter.crowding(tally)).sqrt() * meter.scale();
        Self {
            in_flight: tally.mean_in_flight(),
            work: tally.work_rate(),
            latency,
            error: meter.error(tally),
        }
    }
}

#[derive(Debug)]
pub(super) struct ResponseTest {
    before: Level,
    /// What the limits may not go under.
    pub(super) floor: InFlight,
    /// What has happened since the cut took hold.
    held: Option<Tally>,
    /// Whether one halving without a response is too little to go by.
    needs_second: bool,
    pub(super) has_followed: bool,
}

impl ResponseTest {
    /// `demand_rose` makes a queue the likelier cause, so more evidence is asked against it.
    pub(super) fn new(meter: &Meter, demand_rose: bool) -> Self {
        let (mut before, needs_second) = (Level::current(meter), demand_rose && !meter.is_cold());
        before.in_flight = before.in_flight.max(meter.in_flight());
        Self { before, floor: floor_under(before.in_flight), held: None, needs_second, has_followed: false }
    }

    pub(super) fn in_flight_before(&self) -> InFlight {
        self.before.in_flight
    }

    pub(super) fn is_measuring(&self) -> bool {
        self.held.is_some()
    }

    pub(super) fn interrupt(&mut self) {
        self.held = None;
    }

    fn start_from(&mut self, level: Level) {
        (self.before, self.floor, self.held) = (level, self.floor.min(floor_under(level.in_flight)), None);
    }

    /// Takes the round that has just ended. Lost requests are evidence enough to go on cutting.
    /// `limit` is the highest that is refusing work, and `most` what backlogged classes may bring in flight.
    pub(super) fn step(
        &mut self,
        meter: &Meter,
        is_losing: bool,
        limit: Option<InFlight>,
        most: InFlight,
    ) -> Finding {
        let (round, now, before) = (&meter.round, Level::current(meter), self.before);
        if is_losing || round.shadow_admitted > 0.0 {
            self.before.latency = before.latency.max(now.latency);
            (self.floor, self.held, self.has_followed) = (self.floor * FLOOR, None, true);
            return Finding::Nothing;
        }
        let share = now.in_flight / before.in_flight;
        // Floors pass the limits. If they leave nothing to cut, steady latency is all the evidence there can be.
        let is_powerless =
            limit.is_some_and(|limit| now.in_flight > limit.max(self.floor) * SOME_QUEUE + SLACK * 0.5);
        if !is_powerless
            && !is_beyond_any_queue(meter)
            && share > if self.held.is_some() { CUT * SOME_QUEUE } else { CUT }
        {
            let in_flight = before.in_flight.max(now.in_flight.min(meter.recent.mean_in_flight()));
            let latency =
                if share * SOME_QUEUE < 1.0 { before.latency.max(now.latency) } else { now.latency };
            self.start_from(Level { in_flight, latency, ..now });
            self.floor = floor_under(in_flight.min(most));
            return Finding::Nothing;
        }
        // The first round after a cut still holds requests from before it, so it is kept out of the verdict.
        match &mut self.held {
            Some(held) => held.extend(round),
            None => self.held = Some(Tally::default()),
        }
        self.judge(meter, is_powerless)
    }

    fn judge(&mut self, meter: &Meter, is_powerless: bool) -> Finding {
        let (held, before) = (self.held.unwrap_or_default(), self.before);
        let now = Level::of(meter, if held.samples > 0.0 { &held } else { &meter.round });
        let (change, noise) = ((now.latency / before.latency).ln(), now.error.hypot(before.error));
        // The longer the queue would be, the longer other replicas are given to notice it.
        let latencies = (now.latency / meter.scale()).sqrt().clamp(SOME_QUEUE, SIGNIFICANT);
        let settling = Seconds(ratio(held.latency_squared, held.latency.0)).max(meter.settling_time());
        let is_complete = held.samples >= meter.enough() && held.length >= settling * latencies;
        let no_response = ELASTICITY * (now.in_flight / before.in_flight).ln();
        let seen = if held.samples > 0.0 { &held } else { &meter.round };
        let at_least = (meter.slowdown(seen).max(meter.crowding(seen)) * meter.scale() / before.latency).ln();
        let fell = seen.samples >= meter.enough() / SIGNIFICANT
            && at_least < (-SIGNIFICANT * noise).min(no_response);
        // At a start the slowest requests have yet to end, so latency rises whatever the load.
        let rose = held.samples > 0.0 && !meter.is_cold() && change > SOME_QUEUE.ln() + 2.0 * noise;
        if fell || rose {
            // Latencies lag behind a draining queue, and the work in flight does not.
            self.start_from(Level {
                latency: now.latency.min(meter.crowding(seen) * meter.scale() * SOME_QUEUE.sqrt()),
                ..now
            });
            self.has_followed |= fell;
            // Where a queue is known to be, latency that stands is most often other replicas' doing.
            self.needs_second = fell
                && !meter.is_cold()
                && (now.latency < meter.scale() * HEALTHY_SLOWDOWN * SOME_QUEUE || now.in_flight < SLACK)
                || rose && self.needs_second;
            return Finding::Nothing;
        }
        if !is_complete {
            return Finding::Nothing;
        }
        let slowdown = now.latency / meter.scale();
        // A resource that does as much with less in flight had a queue, whatever a changing mix does to latency.
        let did_less = is_powerless || now.work * SOME_QUEUE < before.work;
        if slowdown < SOME_QUEUE + now.error
            || before.in_flight < SLACK * CUT * SOME_QUEUE && !is_beyond_any_queue(meter)
        {
            self.start_from(now);
        } else if (change > no_response && did_less || is_beyond_any_queue(meter))
            && is_steady(meter, &held)
            && (!std::mem::take(&mut self.needs_second) || is_beyond_any_queue(meter))
        {
            self.start_from(now);
            return Finding::NotLoad(slowdown);
        } else {
            // A deeper cut shows more against the same noise.
            self.before.work = before.work.max(now.work);
            (self.floor, self.held) = (self.floor.min(floor_under(now.in_flight)), None);
        }
        Finding::Nothing
    }
}

/// A request or two in each replica make no queue of six baselines for each.
fn is_beyond_any_queue(meter: &Meter) -> bool {
    let in_flight = meter.round.mean_in_flight();
    meter.slowdown(&meter.recent) > SLACK.0 * in_flight.0.max(1.0) && in_flight < SLACK * CUT
}

/// A few requests in flight are too few to test with, so they get no floor.
fn floor_under(in_flight: InFlight) -> InFlight {
    (in_flight - SLACK * 0.5) * FLOOR
}

/// Whether the requests that ended are like those in flight, as they are not while a backlog builds or drains.
pub(super) fn is_steady(meter: &Meter, tally: &Tally) -> bool {
    (meter.crowding(tally) / meter.slowdown(tally)).ln().abs() < 2.0 * SOME_QUEUE.ln() + meter.error(tally)
}
