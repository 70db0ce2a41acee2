//! The drain probe, after BBR's: now and then the work that is being shed anyway is held below capacity, so
//! that the queue empties and the true baselines show.
//!
//! One replica cannot drain a queue that many share. So probes start on multiples of a power of two seconds by
//! the system clock, where those of replicas coincide without a message.

use super::meter::{COLD, DOUBTFUL, Meter, QUEUED, ROUND_REQUESTS, SIGNIFICANT, SOME_QUEUE};
use super::tally::Tally;
use super::units::Seconds;

/// The share of the capacity that a probe leaves: below the knee even if the baselines are a third too high.
const DEPTH: f64 = 0.7;
const DEPTH_IN_DOUBT: f64 = 0.6;

/// A probe lasts this many latencies at least: one to drain, one to settle and two to measure.
const LATENCIES: f64 = 4.0;

/// It lasts this long at least, as the clocks of replicas differ.
const SHORTEST: Seconds = Seconds(0.25);

/// Probes take one part in this many of the time: 1 % of the goodput, or 10 % while the baselines are in doubt.
const PERIOD: f64 = 32.0;
const PERIOD_IN_DOUBT: f64 = 4.0;

/// Any probe may correct a slowdown under this. Were it a queue of other replicas after all, it is a short one.
const SLIGHT: f64 = 1.8;

/// A probe leaves baselines alone that are within this share of what it measures, beside the error of that.
const ACCURACY: f64 = 0.05;

#[derive(Debug, Default)]
pub(super) struct DrainProbes {
    running: Option<Probe>,
    last_ended: Seconds,
    /// The rounds between probes, and the probes since the last verdict.
    loaded: Tally,
    drained: Tally,
    /// Whether the last verdict found latency high and unmoved. Once may be a probe that other replicas missed.
    was_unmoved: bool,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    ends_at: Seconds,
    depth: f64,
    /// Whether other replicas probe now too. If not, a high latency proves little.
    is_shared: bool,
    /// The requests from before it that have yet to end, and the time to wait after them.
    to_flush: f64,
    to_settle: Seconds,
    timed_out: f64,
    /// The round that was under way. It goes on afterwards, as rare requests fill none between two probes.
    round: Tally,
}

impl DrainProbes {
    /// The share of the capacity that the probe under way leaves.
    pub(super) fn depth(&self) -> Option<f64> {
        self.running.map(|probe| probe.depth)
    }

    /// Takes a tick between probes, and starts one if it is due.
    pub(super) fn wait(&mut self, meter: &Meter, time_of_day: Seconds) {
        if meter.round_ended {
            self.loaded.fade((1.0 - meter.round.samples / meter.enough() / 3.0).max(0.5));
            self.loaded.extend(&meter.round);
        }
        // It goes by latency alone, which is the same for all replicas.
        let wanted = (meter.latency * LATENCIES).max(meter.settling_time() * SIGNIFICANT).max(SHORTEST);
        let length = Seconds(wanted.0.log2().ceil().exp2());
        let (period, depth) =
            if meter.uncertainty >= DOUBTFUL { (PERIOD_IN_DOUBT, DEPTH_IN_DOUBT) } else { (PERIOD, DEPTH) };
        let phase = Seconds(time_of_day.0 % (length.0 * period));
        if phase < meter.tick.length * 1.01 && Seconds((time_of_day - self.last_ended).0.abs()) > length {
            let for_tail = meter.settling_time() * DEPTH - meter.latency;
            self.running = Some(Probe {
                ends_at: time_of_day - phase + length,
                depth,
                is_shared: meter.is_cold() || time_of_day.0 % (length.0 * PERIOD) < length.0,
                to_flush: meter.in_flight().0,
                to_settle: meter.baseline().min(meter.latency).max(for_tail),
                timed_out: 0.0,
                round: meter.open_round,
            });
        }
    }

    /// Takes a tick of a probe. When that is over, returns what the baselines should be multiplied by.
    pub(super) fn measure(&mut self, meter: &mut Meter, time_of_day: Seconds) -> Option<f64> {
        let (probe, tick) = (self.running.as_mut()?, &meter.tick);
        probe.timed_out += tick.timed_out;
        if probe.to_flush > 0.0 {
            probe.to_flush -= tick.ended;
        } else if probe.to_settle > Seconds::ZERO {
            probe.to_settle = probe.to_settle - tick.length;
        } else {
            self.drained.extend(tick);
        }
        let (probe, left) = (*probe, probe.ends_at - time_of_day);
        let is_void =
            probe.timed_out > LATENCIES + self.drained.ended / LATENCIES || tick.shadow_admitted > 0.0;
        // A system clock that is set back must not prolong it.
        if left > Seconds::ZERO && left < meter.patience() * PERIOD && !is_void {
            return None;
        }
        (self.running, self.last_ended) = (None, time_of_day);
        meter.open_round = probe.round;
        if !is_void && self.drained.samples < ROUND_REQUESTS {
            return None;
        }
        let (drained, loaded) = (std::mem::take(&mut self.drained), std::mem::take(&mut self.loaded));
        if is_void { None } else { self.judge(meter, &drained, &loaded, &probe) }
    }

    fn judge(&mut self, meter: &mut Meter, drained: &Tally, loaded: &Tally, probe: &Probe) -> Option<f64> {
        let (error, crowding, before) =
            (meter.error(drained), meter.crowding(drained), meter.slowdown(loaded));
        // The work in flight is read only once a tick, so it may temper what latency says, but not go further.
        let (least, most) = (crowding / (SOME_QUEUE + error), crowding * (SOME_QUEUE + error));
        let slowdown = meter.slowdown(drained).min(most.max(1.0)).max(least.min(1.0)).max(1e-3);
        let share = drained.mean_in_flight() / loaded.mean_in_flight();
        let is_steady = probe.timed_out == 0.0 && crowding < slowdown * QUEUED && share < 1.0;
        let is_unmoved =
            slowdown > 1.0 + ACCURACY + error && is_steady && (0.8..QUEUED).contains(&(slowdown / before));
        if is_unmoved && (probe.is_shared || slowdown < SLIGHT) {
            self.was_unmoved = !self.was_unmoved;
            // If little was taken out of flight, that is weaker evidence.
            let factor = slowdown.min(before).max(1.0).powf(if share < DEPTH { 0.9 } else { 0.6 });
            return (!self.was_unmoved || meter.is_cold()).then_some(factor);
        }
        let margin = if meter.uncertainty >= DOUBTFUL { DEPTH } else { SIGNIFICANT } * error + ACCURACY;
        self.was_unmoved &= is_unmoved;
        meter.uncertainty *= DEPTH;
        let factor = (slowdown.ln() < -margin).then(|| slowdown * (error / 2.0).exp())?;
        // After a large step the queue may not have been empty yet.
        meter.uncertainty = meter.uncertainty.max(-factor.ln()).min(COLD * 0.9);
        Some(factor)
    }
}
