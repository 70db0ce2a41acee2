//! The classes' AIMD rates, as they answer errors and sensors. The rest of the time they are released.

use super::errors::Advice;
use super::tally::ratio;
use crate::Priority;
use crate::control::window::Outside;

/// The table's increases are in this fraction of a flow, so that one table serves any size of service.
pub(super) const INCREASE_UNIT: f64 = 1.0 / 300.0;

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

#[derive(Debug)]
pub(super) struct Rates {
    /// Since the last cut.
    steps: f64,
}

impl Default for Rates {
    /// Classes with an initial rate grow from it as if after a cut.
    fn default() -> Self {
        Self { steps: STEPS.0 }
    }
}

impl Rates {
    pub(super) fn are_cut(&self) -> bool {
        self.steps < STEPS.1
    }

    /// `ended` requests did so in a tick of this `length`.
    pub(super) fn choose(
        &mut self,
        advice: Advice,
        outside: &Outside,
        ended: f64,
        length: f64,
        latency: f64,
    ) -> Move {
        let chosen = match (advice, outside) {
            (_, Outside::Over(_, open)) => Move::Shut(usize::from(*open)),
            (Advice::Cut(calls), _) => Move::Cut(calls),
            (_, Outside::Easing(_) | Outside::Awaited(_)) => Move::Hold,
            (Advice::Release, _) => Move::Released,
            _ if !self.are_cut() => Move::Released,
            (Advice::Hold, _) => Move::Hold,
            (Advice::Clear, _) => {
                let steps = (ended / STEP.0)
                    .clamp(length / STEP.1, 4.0 * length / STEP.1)
                    .min(ratio(length, latency))
                    .min(1.0);
                self.steps += steps;
                Move::Grow(steps * ((self.steps - STEPS.0) / 3.0).max(0.0).exp2())
            }
        };
        match chosen {
            Move::Cut(_) | Move::Shut(_) => self.steps = 0.0,
            Move::Released => self.steps = STEPS.1,
            Move::Grow(_) | Move::Hold => {}
        }
        chosen
    }
}

/// The share of its calls that a priority keeps, if the priorities make `used` a second and may make `allowed`.
pub(super) fn kept(priority: Priority, used: [f64; 3], allowed: f64) -> f64 {
    let above: f64 = used[..priority.index()].iter().sum();
    ratio(allowed - above, used[priority.index()]).clamp(0.0, 1.0)
}
