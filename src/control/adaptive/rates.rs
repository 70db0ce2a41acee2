//! The classes' AIMD rates. Errors and sensors cut them, and else a class's door does, if its line stands.

use super::door::Step;
use super::errors::{Advice, Errors};
use super::members::Member;
use super::pool::Pool;
use super::tally::{Tally, follow, ratio};
use crate::admission::Cut;
use crate::control::window::{Outside, Window};

/// The table's increases are in this fraction of a flow, so that one table serves any size of service.
const UNIT: f64 = 1.0 / 300.0;

/// Rates take a step in each latency that ends this many requests, or in this many seconds.
const STEP: (f64, f64) = (32.0, 0.25);

/// After this many steps without a cut, increases double in every third step. After the second, rates are released.
const STEPS: (f64, f64) = (10.0, 25.0);

/// What all rates do in a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Move {
    Released,
    /// By this many steps.
    Grow(f64),
    Hold,
    /// To this many calls a second in all, taken from the least important priorities first.
    Cut(f64),
    /// From this priority down, for a sensor.
    Shut(usize),
}

#[derive(Debug, Default)]
pub(super) struct Rates {
    pub(super) errors: Errors,
    /// Since increases began to double. So classes with an initial rate grow from it as if after a cut.
    steps: f64,
}

impl Rates {
    fn choose(&mut self, advice: Advice, window: &Window<'_>, ended: f64, latency: f64) -> Move {
        let (by_time, last) = (window.length / STEP.1, STEPS.1 - STEPS.0);
        let steps = (ended / STEP.0).clamp(by_time, 4.0 * by_time).min(window.length / latency).min(1.0);
        let chosen;
        (chosen, self.steps) = match (advice, &window.outside) {
            (_, Outside::Over(_, open)) => (Move::Shut(usize::from(*open)), -STEPS.0),
            (Advice::Cut(calls), _) => (Move::Cut(calls), -STEPS.0),
            (_, Outside::Easing(_) | Outside::Awaited(_)) => (Move::Hold, self.steps),
            _ if advice == Advice::Release || self.steps >= last => (Move::Released, last),
            (Advice::Hold, _) => (Move::Hold, self.steps),
            _ => (Move::Grow(steps * (self.steps / 3.0).max(0.0).exp2()), self.steps + steps),
        };
        chosen
    }

    pub(super) fn steer(&mut self, window: &Window<'_>, members: &mut [Member<'_>], common: &Pool) -> Move {
        let mut tick = Tally { length: window.length, ..Tally::default() };
        let (mut used, mut sharing) = ([0.0; 3], [0.0_f64; 3]);
        for Member { class, rank, memory, tick: own, .. } in members.iter_mut() {
            // While its rate is cut, a class's successes do not clear it.
            let succeeded = class.traffic.succeeded;
            let cleared = succeeded * f64::from(!class.can_grow || !memory.has_failed);
            memory.streak = if own.failed > 0.0 { 0.0 } else { memory.streak + cleared };
            memory.has_failed |= own.failed > 0.0;
            sharing[*rank] += f64::from(class.can_grow);
            if memory.is_suspect() {
                (tick.served, tick.failed) = (tick.served + succeeded, tick.failed + own.failed);
                used[*rank] += ratio(memory.recent.admitted, memory.recent.length);
            }
        }
        let latency = common.latency().clamp(1e-12, 1.0);
        let is_cut = self.steps < STEPS.1 - STEPS.0 && sharing != [0.0; 3];
        let advice = self.errors.step(&tick, latency, common.may_overflow(), is_cut);
        let ended = if used == [0.0; 3] { window.total.ended } else { tick.ended() };
        let chosen = self.choose(advice, window, ended, latency);
        // A rate on its floor must be able to leave it.
        let in_all = common.meter.smooth.ended().min(ended / window.length);
        let flow = if used == [0.0; 3] { in_all } else { self.errors.successes() };
        let cut = |from, at_least| Some(Cut { from, at_least });
        for Member { class, rank, memory, decision, .. } in members {
            let (traffic, calls) = (&class.traffic, ratio(memory.recent.admitted, memory.recent.length));
            let extra = ratio(traffic.tokens, traffic.admitted) - 1.0;
            follow(&mut memory.extra_tokens, extra, traffic.admitted, 1.0);
            let tokens = 1.0 + memory.extra_tokens;
            let (from, share) = (tokens * calls, tokens * flow.max(10.0) / sharing[*rank].max(1.0));
            // A class that only waits at the shut gate has added nothing.
            let adds =
                traffic.admitted > 0.0 || class.waiters == 0.0 && traffic.refused > 0.0 && class.rate > share;
            decision.increase_unit = 0.0;
            match chosen {
                Move::Cut(allowed) if memory.is_suspect() && from > 0.0 => {
                    let kept = ratio(allowed - used[..*rank].iter().sum::<f64>(), used[*rank]).max(0.0);
                    memory.aim = (kept < 1.0).then_some(kept * from);
                }
                Move::Shut(first) if *rank >= first && adds => decision.cut = cut(from.max(share), 0.0),
                Move::Grow(steps) => (decision.increase_unit, memory.aim) = (steps * UNIT * share, None),
                Move::Released => memory.aim = None,
                _ => {}
            }
            let aim = memory.aim.filter(|&aim| class.rate > 1.01 * aim);
            decision.cut = aim.map_or(decision.cut, |aim| cut(from.max(aim), aim));
            memory.door = memory.door.take().or_else(|| (class.waiters > class.backlog).then(Box::default));
            let (rate, latency) = (class.rate / tokens, common.latency());
            let step = memory.door.as_mut().map(|door| door.step(class, rate, window.length, latency));
            let is_open = memory.door.take_if(|_| step == Some(Step::Open)).is_some();
            let step = step.filter(|&step| chosen == Move::Released && step != Step::Watch && !is_open);
            decision.guards_line = step.is_some();
            match step {
                Some(Step::Cut(asked, least)) => decision.cut = cut(asked * tokens, least * tokens),
                Some(Step::Grow(flow)) => decision.increase_unit = 3.0 * UNIT * flow * tokens,
                _ => {}
            }
        }
        chosen
    }
}
