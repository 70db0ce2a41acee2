//! The default law. `docs/law.md` gives the idea and the formulas.
//!
//! All classes share one [`bottleneck`] until [`isolation`] gives a class its own. A bottleneck's [`meter`] sums
//! what each [`class`] did. Its concurrency limits come from the mode that it is in:
//!
//! ```text
//! learning ──> healthy <──> shedding
//!     └────────────────────────^
//! ```
//!
//! While healthy, the limits are a [`backstop`], and an [`episode`] tells a burst from an overload. [`shedding`]
//! holds the priorities that do not fit near the [`capacity`]. The [`response`] test and [`drain`] probes keep the
//! baselines true meanwhile.
//!
//! Beside the limits, [`errors`] and sensors move the classes' [`rates`].

mod backstop;
mod bottleneck;
mod capacity;
mod class;
mod drain;
mod episode;
mod errors;
mod flows;
mod isolation;
mod learning;
mod meter;
mod parked;
mod rates;
mod response;
mod shedding;
mod tally;
mod units;

#[cfg(test)]
mod tests;

use std::time::Duration;

pub(super) use self::class::{Member, Memory};

use self::bottleneck::Bottleneck;
use self::isolation::Inquiry;
use self::meter::{SHORTEST_TICK, SLACK};
use self::rates::Move;
use self::units::{InFlight, Seconds, ratio};
use super::decision::{ControlLaw, Decision};
use super::window::Window;
use super::{Cause, Verdict};
use crate::admission::Limits;
use crate::time::{Nanos, duration};

/// A tick lasts a baseline, or until two requests have come. The bound keeps probes and sensors on time.
const LONGEST_TICK: Seconds = Seconds(0.25);

/// Reading a busy class costs up to two microseconds of cache misses. This much of a tick for each keeps the
/// congestion thread under 2 % of a core.
const TICK_PER_CLASS: Seconds = Seconds(120e-6);

/// A cause is reported for this long after the last refusal, so that it does not flicker.
const CAUSE_TIME: Seconds = Seconds(1.0);

/// By priority, the range of the level while that priority is the most important one refused.
const LEVELS: [(f64, f64); 3] = [(8.0, 10.0), (4.0, 8.0), (0.0, 4.0)];

pub(super) fn first_limits() -> Limits {
    let limits = learning::FIRST_LIMITS.map(|limit| limit.0);
    Limits { app_limited: limits, backlogged: limits, retry_after: Nanos::from_millis(1) }
}

#[derive(Debug)]
pub(super) struct Adaptive {
    /// The windows so far, end to end.
    now: Seconds,
    shared: Bottleneck,
    inquiry: Inquiry,
    /// Why work was last refused, and when.
    last_refusal: Option<(Cause, Seconds)>,
}

impl Adaptive {
    pub(super) fn new() -> Self {
        Self {
            now: Seconds::ZERO,
            shared: Bottleneck::cold(),
            inquiry: Inquiry::default(),
            last_refusal: None,
        }
    }

    fn decide_shared(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> Move {
        self.shared.read(window, self.now, Seconds(window.length), members);
        if self.inquiry.step(self.now, &self.shared, members) {
            self.shared.acquit();
        }
        let chosen = self.shared.decide(window, self.inquiry.only_suspects_fail(), members);
        let is_any_hung = self.inquiry.hung(&self.shared.meter).is_some();
        for member in members {
            if member.memory.alone.is_some() {
                // Its own bottleneck takes over in the next tick.
                member.decision.alone = Some(member.class.in_flight as u32 + SLACK.0 as u32);
            } else if is_any_hung {
                member.decision.backlogged = member.memory.suspect;
            }
        }
        chosen
    }

    /// Returns why the class is refused, if it is.
    fn decide_alone(&self, window: &Window<'_>, member: &mut Member<'_>) -> Option<Cause> {
        let mut alone = member.memory.alone.take()?;
        let (own, length) =
            (&mut alone.bottleneck, (self.now - member.memory.read_at).max(Seconds(window.length)));
        own.read(window, self.now, length, std::slice::from_mut(member));
        own.decide(window, false, std::slice::from_mut(member));
        let cause =
            (own.meter.tick.refused > 0.0).then(|| own.cause(&window.outside).unwrap_or(Cause::InFlight));
        if alone.should_rejoin(self.now, &self.shared, member) {
            member.memory.learned =
                member.memory.learned * (alone.bottleneck.meter.scale() / self.shared.meter.scale());
            return cause;
        }
        let (app_limited, backlogged) = alone.bottleneck.limits()[member.priority()];
        member.decision.alone =
            Some(if member.decision.backlogged { backlogged } else { app_limited }.0.ceil() as u32);
        // The release of the shared rates passes a backlogged class by.
        member.decision.backlogged |= !alone.bottleneck.rates.are_released();
        member.memory.alone = Some(alone);
        cause
    }

    fn cause(&mut self, window: &Window<'_>, of_alone: Option<Cause>) -> Cause {
        let (tick, lasting) = (&self.shared.meter.tick, self.shared.cause(&window.outside));
        let passing = match tick {
            _ if tick.limited > 0.0 => Some(Cause::InFlight),
            _ if tick.refused > 0.0 => Some(Cause::Recovering),
            _ => of_alone,
        };
        self.last_refusal = passing.map(|cause| (cause, self.now)).or(self.last_refusal.take());
        let lately = self.last_refusal.as_ref().filter(|(_, at)| self.now - *at < CAUSE_TIME);
        let idle = if window.total.ended > 0.0 { Cause::Clear } else { Cause::Idle };
        lasting.or(lately.map(|(cause, _)| cause.clone())).unwrap_or(idle)
    }

    fn level(&self) -> f64 {
        let (meter, shared) = (&self.shared.meter, &self.shared);
        let first = (0..3).find(|&priority| meter.refused_share[priority] > 0.01);
        first.filter(|_| shared.is_shedding() || shared.is_throttled()).map_or(0.0, |priority| {
            let (low, high) = LEVELS[priority];
            low + (high - low) * meter.refused_share[priority]
        })
    }

    fn limits(&self) -> Limits {
        let (meter, limits) = (&self.shared.meter, self.shared.limits());
        let for_witnesses = self.inquiry.hung(meter).map_or(InFlight::ZERO, |hung| hung + SLACK);
        Limits {
            app_limited: limits.map(|(limit, _)| limit.max(for_witnesses).0),
            backlogged: limits.map(|(_, limit)| limit.0),
            // By then a good part of the work in flight has ended.
            retry_after: Nanos::from_secs_f64(meter.baseline().0 / 4.0).max(Nanos::from_millis(1)),
        }
    }
}

impl ControlLaw for Adaptive {
    fn first_tick(&self) -> Duration {
        duration(SHORTEST_TICK.0)
    }

    /// This law goes by means, so the histogram is coarse, and quick to clear in a short tick.
    fn latency_digits(&self) -> u8 {
        2
    }

    fn decide(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> Decision {
        self.now += Seconds(window.length);
        members.sort_unstable_by_key(|member| member.memory.alone.is_some());
        let (shared, alone) =
            members.split_at_mut(members.partition_point(|member| member.memory.alone.is_none()));
        let chosen = self.decide_shared(window, shared);
        let of_alone = alone.iter_mut().filter_map(|member| self.decide_alone(window, member)).last();

        let cause = self.cause(window, of_alone);
        let verdict = match chosen {
            Move::Cut(_) | Move::Shut(_) => Verdict::Cut,
            _ if members.iter().any(|member| member.decision.cut.is_some()) => Verdict::Cut,
            Move::Hold => Verdict::Hold,
            Move::Grow(_) | Move::Released => Verdict::Grow,
        };
        let meter = &self.shared.meter;
        let baseline = Some(meter.baseline()).filter(|&baseline| baseline > Seconds::ZERO);
        let tick =
            baseline.map_or(Seconds::ZERO, |baseline| baseline.max(Seconds(ratio(2.0, meter.arrivals.0))));
        let tick = tick.max(TICK_PER_CLASS * members.len() as f64).max(SHORTEST_TICK).min(LONGEST_TICK);
        Decision {
            verdict,
            cause,
            mode: Some(self.shared.mode()),
            level: self.level(),
            scales: [1.0; 3],
            released: chosen == Move::Released,
            cuts_every_class: false,
            limits: self.limits(),
            tick: duration(tick.0),
            baseline: baseline.map(|baseline| baseline.0),
            capacity: baseline.map(|_| self.shared.capacity().0),
        }
    }
}
