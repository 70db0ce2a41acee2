//! The classes' AIMD rates. They answer errors and sensors, and share a priority's room among its backlogged
//! classes. The rest of the time they are released.

use super::class::Member;
use super::errors::Advice;
use super::meter::{Meter, ROUND_REQUESTS};
use super::units::{PerSecond, Seconds, WorkRate, ratio};
use crate::admission::Cut;
use crate::control::window::Outside;

/// The table's increases are in this fraction of the throughput, so that one table serves any size of service.
const INCREASE_UNIT: f64 = 1.0 / 300.0;

/// The throughput that increases go by is at least this, or a rate on its floor would never leave it.
const LEAST_THROUGHPUT: PerSecond = PerSecond(10.0);

/// Rates take a step for each round's worth of outcomes, or in this time if outcomes are rare.
const STEP_TIME: Seconds = Seconds(0.4);

/// After this many steps without a cut, increases double in every third step. After the second, rates are released.
const SLOW_START_STEPS: f64 = 10.0;
const RELEASE_STEPS: f64 = 25.0;

/// What all rates do in a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Move {
    Released,
    /// By this many steps.
    Grow(f64),
    Hold,
    /// To this share of the work, taken from the least important priorities first.
    Cut(f64),
    /// From this priority down, for a sensor.
    Shut(usize),
}

#[derive(Debug)]
pub(super) struct Rates {
    /// Steps since the last cut.
    steps: f64,
    /// By priority, the classes whose rate was in force in the last tick.
    throttled: [f64; 3],
}

impl Rates {
    /// Classes with an initial rate grow from it as if after a cut.
    pub(super) fn new() -> Self {
        Self { steps: SLOW_START_STEPS, throttled: [0.0; 3] }
    }

    pub(super) fn are_released(&self) -> bool {
        self.steps >= RELEASE_STEPS
    }

    pub(super) fn release(&mut self) {
        self.steps = RELEASE_STEPS;
    }

    pub(super) fn choose(
        &mut self,
        meter: &Meter,
        advice: Advice,
        is_near_quota: bool,
        outside: &Outside,
    ) -> Move {
        let tick = &meter.tick;
        let chosen = match (advice, outside) {
            (_, Outside::Over(_, open)) => Move::Shut(usize::from(*open)),
            (Advice::Cut(kept), _) => Move::Cut(kept),
            (_, Outside::Easing(_) | Outside::Awaited(_)) => Move::Hold,
            (Advice::Release, _) => Move::Released,
            _ if self.are_released() => Move::Released,
            (Advice::Hold, _) => Move::Hold,
            (Advice::Trickle, _) => Move::Grow(tick.length / STEP_TIME * 4.0),
            (Advice::Clear, _) => {
                let steps = (tick.ended / ROUND_REQUESTS).max(tick.length / STEP_TIME);
                let steps = steps.min(tick.length / meter.latency).min(1.0);
                // A quota with a bucket shows its errors late, so near one a calm has to last longer.
                self.steps += if is_near_quota { steps.min(tick.length / STEP_TIME * 2.0) } else { steps };
                let steps = if is_near_quota { steps.min(tick.length / STEP_TIME * 6.0) } else { steps };
                Move::Grow(steps * ((self.steps - SLOW_START_STEPS) / 3.0).max(0.0).exp2())
            }
        };
        match chosen {
            Move::Cut(_) | Move::Shut(_) => self.steps = 0.0,
            Move::Released => self.release(),
            Move::Grow(_) | Move::Hold => {}
        }
        chosen
    }

    /// `available` is the work that there is room for, if that is less than the demand.
    pub(super) fn steer(
        &mut self,
        chosen: Move,
        meter: &Meter,
        successes: PerSecond,
        available: Option<WorkRate>,
        members: &mut [Member<'_>],
    ) {
        let throttled = std::mem::take(&mut self.throttled);
        let kept = if let Move::Cut(kept) = chosen { kept_by_priority(kept, members) } else { [1.0; 3] };
        let room = [0, 1, 2].map(|priority| {
            let left = available? - meter.demand_through(priority) + meter.demand[priority];
            (meter.demand[priority] > left).then_some(left * meter.classes[priority].recip())
        });
        for member in members {
            let (priority, memory, class) = (member.priority(), &*member.memory, &member.class);
            let backlogged = room[priority].is_some_and(|share| memory.work_at(memory.asked) >= share * 0.99);
            self.throttled[priority] += f64::from(backlogged || class.can_grow);
            let tokens = memory.tokens_per_request();
            // One of the priority's equal shares of a throughput, in this class's tokens.
            let share_of = |all: PerSecond| {
                all.0 * meter.relative_cost(memory).recip() * tokens / throttled[priority].max(1.0)
            };
            // The average is still catching up just after a start.
            let used = memory.admitted.0.max(ratio(
                class.traffic.admitted - 2.0 * class.traffic.admitted.sqrt(),
                meter.tick.length.0,
            )) * tokens;
            let (cut, unit) = match chosen {
                Move::Hold => (None, 0.0),
                Move::Grow(steps) => {
                    (None, steps * INCREASE_UNIT * share_of(successes.max(LEAST_THROUGHPUT)))
                }
                Move::Cut(_) => {
                    let cut = Cut { from: used, at_least: kept[priority] * used };
                    ((kept[priority] < 1.0 && used > 0.0).then_some(cut), 0.0)
                }
                Move::Shut(first) => {
                    // A class that only waits at the shut gate has added nothing.
                    let from = used.max(share_of(successes) / meter.classes[priority]);
                    let took_part = class.traffic.admitted > 0.0 || class.waiters == 0.0 && class.rate > from;
                    (
                        (priority >= first
                            && took_part
                            && class.traffic.admitted + class.traffic.refused > 0.0)
                            .then_some(Cut { from, at_least: 0.0 }),
                        0.0,
                    )
                }
                // The concurrency limit favours whoever asks most often. Rates near equal shares even that out,
                // and stay high enough to keep the limit in use.
                Move::Released if backlogged => {
                    let share =
                        2.0 * share_of(meter.requests(available.unwrap_or_default().max(meter.served)));
                    let share = share.max(LEAST_THROUGHPUT.0 / throttled[priority].max(1.0));
                    let cut = Cut { from: memory.asked.0 * tokens, at_least: share.max(2.0 * used) };
                    let is_wound_up = class.rate > 2.0 * cut.at_least && class.traffic.limited > 0.0;
                    (is_wound_up.then_some(cut), 3.0 * INCREASE_UNIT * share)
                }
                Move::Released => (None, crate::admission::settings::MAX_RATE),
            };
            (member.decision.cut, member.decision.increase_unit, member.decision.backlogged) =
                (cut, unit, backlogged);
        }
    }
}

/// The share of its work that each priority keeps, if all together keep `kept`.
fn kept_by_priority(kept: f64, members: &[Member<'_>]) -> [f64; 3] {
    let mut used = [0.0; 3];
    for member in members {
        // Before any success there are no baselines to weigh by.
        used[member.priority()] += member.memory.admitted.0 * member.memory.cost.0.max(1e-9);
    }
    let mut left = kept * used.iter().sum::<f64>();
    let mut shares = used.map(|used| {
        left -= used;
        ratio(left + used, used).max(0.0)
    });
    // The others' factors bound their cuts, so they take several. Critical work waits until those are done.
    if used[1] + used[2] > used[0] / 2.0 {
        shares[0] = 1.0;
    }
    shares
}
