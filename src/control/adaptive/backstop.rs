//! The limits of work that is not being shed. They are far enough out that only a flood stays at them.
//! As in CoDel, a queue that drains by itself is a good queue, and earns room for the next.

use super::episode::{Alarm, Episode};
use super::meter::{HEALTHY_SLOWDOWN, Meter, QUEUED, ROUND_REQUESTS, SOME_QUEUE};
use super::units::{InFlight, Seconds, WorkRate, gain};

/// By priority, the multiples of the backstop. They only need to refuse in the right order.
const TIERS: [f64; 3] = [2.0, 1.4, 1.0];

/// One burst multiplies the room by this at most, so that a third burst of a hundred fits.
const ROOM_GROWTH: f64 = 4.0;

/// A queue that lost requests leaves this share of its height as room.
const ROOM_AFTER_LOSS: f64 = 0.65;

/// A pause is waited out for this long. Longer ones are rarely inside any caller's deadline.
const LONGEST_PAUSE: Seconds = Seconds(5.0);

/// The highest throughput is forgotten over this long, or over this many rounds if they are longer.
const PEAK_MEMORY: Seconds = Seconds(60.0);
const PEAK_ROUNDS: f64 = 20.0;

/// Demand has risen if it is this many times the usual: beyond what chance gives a short average.
const RISEN: f64 = 1.3;

/// The usual demand is that of this many times the patience, as a slight overload takes seconds to show.
const USUAL_PATIENCES: f64 = 8.0;

#[derive(Debug, Default)]
pub(super) struct Backstop {
    /// The most work that the resource has lately been seen to do.
    pub(super) peak: WorkRate,
    usual_demand: WorkRate,
    room: InFlight,
    episode: Option<Episode>,
    last_in_flight: InFlight,
    /// How long next to nothing has ended, and what arrived meanwhile.
    pause: Seconds,
    held_up: InFlight,
}

impl Backstop {
    pub(super) fn new(work: WorkRate) -> Self {
        Self { peak: work, usual_demand: work, ..Self::default() }
    }

    pub(super) fn is_calm(&self) -> bool {
        self.episode.is_none()
    }

    pub(super) fn forget_episode(&mut self) {
        self.episode = None;
    }

    /// Takes over when shedding has ended. If that was needless, the same slowness finds room when it comes again.
    pub(super) fn resume(&mut self, meter: &Meter, capacity: WorkRate, was_needless: bool) {
        self.peak = self.peak.max(capacity);
        if was_needless {
            self.room = self.room.max(self.usual_limit(meter) * SOME_QUEUE);
        }
    }

    pub(super) fn has_demand_risen(&self, meter: &Meter) -> bool {
        self.episode.map_or(meter.demand_through(2), |episode| episode.demand()) > self.usual_demand * RISEN
    }

    /// Takes a tick. `first_shed` is the most important priority that is being shed already, or 3.
    pub(super) fn step(
        &mut self,
        meter: &Meter,
        first_shed: usize,
        capacity: WorkRate,
        usual_errors: f64,
    ) -> Option<Alarm> {
        let is_growing = self.follow_peak(meter);
        if self.is_calm() && first_shed == 3 {
            let memory = (meter.demand_memory() * ROUND_REQUESTS).max(meter.patience() * USUAL_PATIENCES);
            let weight = gain(meter.tick.length.0, memory.0);
            self.usual_demand.follow(meter.demand_through(2), weight);
            // A lull between two bursts is not the usual demand.
            self.usual_demand = self.usual_demand.max(self.peak * (SOME_QUEUE / 2.0));
        }
        self.wait_out_pause(meter, first_shed);
        self.follow_episode(meter, first_shed, is_growing, usual_errors);

        let (marginal, has_risen) = (meter.marginal(capacity), self.has_demand_risen(meter));
        if meter.round_ended && meter.is_overflowing(usual_errors) {
            return Some(Alarm::Overload(marginal));
        }
        let episode = self.episode.as_mut()?;
        let flooded =
            episode.flooded(meter).map(|first| if first_shed < 3 { first } else { first.max(marginal) });
        flooded.map(Alarm::Overload).or_else(|| {
            let has_grown = episode.standing(meter)?;
            // A small replica's demand is too noisy to tell by, and the queue that it sees may be the others'.
            let is_small = meter.busy(self.peak) < InFlight(ROUND_REQUESTS / 2.0) && !meter.is_young();
            if first_shed < 3 {
                // If what is shed has all but left the queue, the priority above it is what keeps it long.
                let is_above = meter.in_flight_above(first_shed) * SOME_QUEUE > meter.in_flight();
                Some(Alarm::Overload(marginal.min(first_shed.saturating_sub(usize::from(is_above)))))
            } else if meter.round.mean_in_flight() * QUEUED * SOME_QUEUE < self.room {
                None
            } else if has_risen || has_grown || is_small || meter.target.is_some() {
                Some(Alarm::Overload(marginal))
            } else {
                episode.has_settled().then_some(Alarm::Slower)
            }
        })
    }

    /// Returns whether throughput has just grown with no queue: then it is the limit that was in the way.
    fn follow_peak(&mut self, meter: &Meter) -> bool {
        let before = self.peak;
        if meter.round_ended {
            // Idle hours say nothing of what the resource can do.
            let evidence = (meter.round.succeeded / ROUND_REQUESTS).min(1.0);
            let fading = (meter.round.length / PEAK_MEMORY).min(PEAK_ROUNDS.recip()) * evidence;
            let surely = |tally| meter.proven(tally) * (1.0 + meter.error(tally)).recip();
            self.peak = surely(&meter.round).max(surely(&meter.recent)).max(before * (1.0 - fading));
        }
        self.peak > before * SOME_QUEUE && meter.slowdown(&meter.round) < QUEUED
    }

    /// When nothing ends although demand is as usual, load is not the cause. Until a request times out, the
    /// limits make way for what arrives.
    fn wait_out_pause(&mut self, meter: &Meter, first_shed: usize) {
        let (tick, demand) = (&meter.tick, meter.demand_through(2));
        let is_still = InFlight(tick.latency / tick.length) < meter.busy(demand) * 0.1
            && meter.in_flight() > meter.busy(self.peak);
        self.pause = if is_still { self.pause + tick.length } else { Seconds::ZERO };
        let is_beyond_chance = (meter.arrivals * self.pause).0 > 4.0 + 2.0 * meter.variance;
        let bound = if self.held_up > InFlight::ZERO { HEALTHY_SLOWDOWN } else { QUEUED };
        self.held_up = if tick.timed_out > 0.0 || first_shed < 3 || demand > self.usual_demand * bound {
            InFlight::ZERO
        } else if is_beyond_chance && self.pause < LONGEST_PAUSE {
            meter.in_flight()
        } else {
            self.held_up.min(meter.in_flight())
        };
    }

    fn follow_episode(&mut self, meter: &Meter, first_shed: usize, is_growing: bool, usual_errors: f64) {
        let (in_flight, busy, limit) = (meter.in_flight(), meter.busy(meter.served), self.limit(meter));
        let before = std::mem::replace(&mut self.last_in_flight, in_flight);
        let limited: f64 = meter.limited[..first_shed].iter().sum();
        // A replica with a small share of a queue sees it in latency alone.
        let slow = meter.queued() * if self.is_calm() { HEALTHY_SLOWDOWN } else { 1.0 };
        let is_slow = in_flight > busy * SOME_QUEUE + InFlight(1.0) && meter.slowdown(&meter.round) > slow;
        let pile = busy * meter.queued() + meter.slack();
        let is_piled = is_slow || in_flight > pile;
        if is_piled || limited > 0.0 {
            // A short burst may be over by the end of the tick, and then shows only in its refusals.
            let height = if limited > 0.0 { in_flight.max(limit) + InFlight(limited) } else { in_flight };
            let episode = self.episode.get_or_insert_default();
            episode.observe(meter, first_shed, is_growing);
            episode.reach(height - self.held_up, height - before);
        }
        // A runtime serves its queue in waves, and the gap between two shows in no latency.
        let has_waited = InFlight(meter.tick.latency / meter.tick.length) > pile;
        let has_drained = !is_piled && !has_waited && (limited == 0.0 || in_flight < limit * 0.5);
        match self.episode.take_if(|_| has_drained) {
            Some(episode) if episode.was_lossy(usual_errors) => {
                self.room = self.room.min(episode.height * ROOM_AFTER_LOSS);
            }
            Some(episode) if !episode.was_shed && first_shed == 3 => {
                // A queue that built up slowly was a short overload, and earns nothing.
                let sudden = episode.steepest * (ROOM_GROWTH * SOME_QUEUE) + meter.slack() * 2.0;
                self.room =
                    self.room.max((episode.height * (QUEUED * 1.1)).min(sudden).min(limit * ROOM_GROWTH));
            }
            _ => {}
        }
    }

    fn usual_limit(&self, meter: &Meter) -> InFlight {
        meter.busy(self.peak) * (meter.tolerance() * 1.25) + meter.slack() + InFlight(4.0)
    }

    fn limit(&self, meter: &Meter) -> InFlight {
        self.usual_limit(meter).max(self.room)
    }

    pub(super) fn limits(&self, meter: &Meter) -> [InFlight; 3] {
        let paused = self.held_up + (meter.arrivals * meter.tick.length).min(self.held_up);
        [0, 1, 2].map(|priority| self.limit(meter) * TIERS[priority] + paused + meter.convoy(priority))
    }
}
