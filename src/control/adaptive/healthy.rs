//! While the resource keeps up, the limits are only a backstop. This module sets them, and decides when a
//! queue is more than a burst. As in CoDel, a queue that drains by itself is a good queue.

use super::meter::{HEALTHY_SLOWDOWN, Meter, SLACK, SOME_QUEUE};
use super::units::{InFlight, Seconds, WorkRate};

/// By priority, the multiples of the backstop. They only need to refuse in the right order.
const TIERS: [f64; 3] = [2.0, 1.4, 1.0];

/// A burst arrives at once. Refusals without a break for this many baselines, or ticks, are a flood.
const FLOOD_BASELINES: f64 = 3.0;

/// A burst drains in a few of its own latencies, even at a high load. A queue that outlasts this many stands.
const STANDING_LATENCIES: f64 = 8.0;

/// One burst multiplies the room by this at most, so that a third burst of a hundred fits.
const ROOM_GROWTH: f64 = 4.0;

/// A pause is waited out for this long. Longer ones are rarely inside any caller's deadline.
const LONGEST_PAUSE: Seconds = Seconds(5.0);

/// The highest throughput is forgotten over this long, or over this many rounds if they are longer.
const PEAK_MEMORY: Seconds = Seconds(60.0);
const PEAK_ROUNDS: f64 = 20.0;

/// The time from when work starts to pile up until it has drained.
#[derive(Clone, Copy, Debug, Default)]
struct Episode {
    age: Seconds,
    /// How long the limits have refused work without a break.
    pressed: Seconds,
    refused: f64,
    ended: f64,
    lost: f64,
    most_in_flight: InFlight,
    /// The most that one tick added to the work in flight, or would have.
    steepest: InFlight,
    worst_latency: Seconds,
    was_shed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Backstop {
    /// The most work that the resource has lately been seen to do.
    pub(super) peak: WorkRate,
    /// What bursts have earned, and what a burst that failed has shown to be too much.
    room: InFlight,
    too_much: Option<InFlight>,
    /// The work in flight that a test has shown to be slow work and no queue, in case it comes again.
    pub(super) harmless: InFlight,
    episode: Option<Episode>,
    last_in_flight: InFlight,
    /// How long next to nothing has ended, and what arrived meanwhile.
    pause: Seconds,
    pub(super) held_up: InFlight,
    usual_demand: WorkRate,
}

impl Backstop {
    pub(super) fn is_calm(&self) -> bool {
        self.episode.is_none()
    }

    pub(super) fn forget_episode(&mut self) {
        self.episode = None;
    }

    /// Takes a tick of the healthy mode. Returns whether a queue has lasted.
    pub(super) fn step(&mut self, meter: &Meter) -> bool {
        let round = &meter.round;
        if meter.round_ended {
            let fading = (round.length / PEAK_MEMORY).min(PEAK_ROUNDS.recip());
            self.peak = meter.proven(round).max(self.peak * (1.0 - fading));
        }
        if meter.raised > 0.0 && self.is_calm() {
            self.harmless = meter.busy(self.peak) * SOME_QUEUE.powi(2);
        }
        self.wait_out_pause(meter);
        let Some(episode) = &self.episode else { return false };
        let queued = meter.tolerance() / SOME_QUEUE.sqrt();
        let is_long = round.mean_in_flight() > meter.busy(meter.proven(round)) * queued + meter.slack() * 0.5;
        let is_flood = episode.refused > meter.slack().0
            && episode.pressed > meter.baseline().max(meter.tick.length) * (FLOOD_BASELINES - 0.1)
            // Slow requests hold their places for long, also in a surge that fits.
            && episode.pressed > meter.baseline() * meter.variance.min(STANDING_LATENCIES) * 2.0;
        let stands = round.mean_in_flight() > self.harmless
            && episode.age
                > episode.worst_latency.max(round.mean_latency()).max(meter.tick.length) * STANDING_LATENCIES
            && meter.slowdown(&meter.recent) > queued + meter.error(&meter.recent);
        is_long && (is_flood || stands)
    }

    /// When nothing ends although demand is as usual, load is not the cause. Until a request times out, the
    /// limits make way for what arrives.
    fn wait_out_pause(&mut self, meter: &Meter) {
        let (tick, demand) = (&meter.tick, meter.demand_through(2));
        if self.is_calm() {
            self.usual_demand =
                demand.max(self.usual_demand * (1.0 - tick.length / meter.patience() / PEAK_ROUNDS));
        }
        let is_paused = InFlight(tick.latency / tick.length) < meter.busy(demand) * 0.1
            && meter.in_flight() > meter.busy(self.peak)
            && demand
                < self.usual_demand
                    * if self.held_up > InFlight::ZERO { HEALTHY_SLOWDOWN } else { SOME_QUEUE };
        self.pause = if is_paused { self.pause + tick.length } else { Seconds::ZERO };
        let is_beyond_chance = (meter.arrivals * self.pause).0 > 4.0 + 2.0 * meter.variance;
        if is_beyond_chance && self.pause < LONGEST_PAUSE {
            self.held_up = meter.in_flight();
        }
        self.held_up =
            if tick.timed_out > 0.0 { InFlight::ZERO } else { self.held_up.min(meter.in_flight()) };
    }

    /// Takes a tick of any mode, and learns from each episode as it ends.
    pub(super) fn follow_episode(&mut self, meter: &Meter, is_shedding: bool, usual_errors: f64) {
        let (tick, in_flight, busy) = (&meter.tick, meter.in_flight(), meter.busy(meter.served));
        let queued = meter.tolerance() / SOME_QUEUE.sqrt();
        let limit = self.limit(meter);
        let before = std::mem::replace(&mut self.last_in_flight, in_flight);
        // A replica with a small share of a queue sees it in latency alone.
        let slow = if self.is_calm() { queued * HEALTHY_SLOWDOWN } else { queued };
        let is_slow = in_flight > busy * SOME_QUEUE + InFlight(1.0) && meter.slowdown(&meter.round) > slow;
        if is_shedding || is_slow || tick.limited > 0.0 || in_flight > busy * queued + meter.slack() {
            self.held_up = if is_shedding { InFlight::ZERO } else { self.held_up };
            let episode = self.episode.get_or_insert_default();
            episode.age += tick.length;
            episode.pressed = if tick.limited > 0.0 { episode.pressed + tick.length } else { Seconds::ZERO };
            episode.refused += tick.refused;
            episode.ended += tick.ended;
            episode.lost += tick.failed + tick.timed_out;
            episode.most_in_flight = episode.most_in_flight.max(in_flight - self.held_up);
            // A short burst may be over by the end of the tick, and then shows only in its refusals.
            let reached = if tick.limited > 0.0 { in_flight.max(limit) } else { in_flight };
            episode.steepest = episode.steepest.max(reached - before + InFlight(tick.refused));
            episode.worst_latency = episode.worst_latency.max(meter.latency);
            episode.was_shed |= is_shedding;
        } else if let Some(episode) = self.episode.take() {
            self.learn(&episode, limit, usual_errors);
        }
    }

    fn learn(&mut self, episode: &Episode, limit: InFlight, usual_errors: f64) {
        let was_refused = episode.refused > 0.0;
        if episode.lost > 2.0 + (2.0 * usual_errors + 0.01) * episode.ended {
            self.too_much = Some(episode.most_in_flight * (SOME_QUEUE / 2.0));
        } else if !episode.was_shed {
            let most = episode.most_in_flight;
            let size = if was_refused { most.max(limit) + InFlight(episode.refused) } else { most };
            // A queue that built up slowly was a short overload, and earns nothing.
            let sudden = episode.steepest * (ROOM_GROWTH * SOME_QUEUE) + SLACK * 2.0;
            self.room = self.room.max((size * SOME_QUEUE.powi(2)).min(sudden).min(limit * ROOM_GROWTH));
            self.too_much =
                self.too_much.map(|most| if was_refused { most * SOME_QUEUE.powf(0.25) } else { most });
        } else if episode.refused > limit.0 * STANDING_LATENCIES {
            self.room = self.room * 0.5;
        }
        self.room = self.too_much.map_or(self.room, |most| self.room.min(most));
    }

    fn limit(&self, meter: &Meter) -> InFlight {
        (meter.busy(self.peak) * meter.tolerance() + meter.slack() + InFlight(4.0))
            .max(self.room)
            .max(self.harmless)
    }

    pub(super) fn limits(&self, meter: &Meter) -> [InFlight; 3] {
        [0, 1, 2].map(|priority| self.limit(meter) * TIERS[priority] + meter.convoy(priority.min(1)))
    }
}
