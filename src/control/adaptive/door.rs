//! AIMD for a class whose line stands. Waiting has not worked, so its rate is cut until few join in vain, and the
//! rest are refused at once.

use super::tally::follow;
use crate::control::window::{ClassWindow, Traffic};

/// In latencies, the wait that a standing line is kept to.
const SHORT_WAIT: f64 = 3.7;

/// The rate takes a step in this many latencies, once this many requests have come.
const STEP: (f64, f64) = (3.0, 6.8);

/// What the rate does in a tick. Figures are in requests a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// There is none, and no need of one.
    Open,
    /// There is none so far.
    Watch,
    Hold,
    /// From what is asked, by the class's factor, to a little under what starts.
    Cut(f64, f64),
    /// By the class's sum, scaled to this flow.
    Grow(f64),
}

#[derive(Debug, Default)]
pub(super) struct Door {
    /// The steps since the last cut, while the rate is in force.
    clear_steps: Option<f64>,
    since: Traffic,
    length: f64,
    flow: f64,
    asked: f64,
}

impl Door {
    /// `rate` is the class's, in requests a second.
    pub(super) fn step(&mut self, class: &ClassWindow, rate: f64, length: f64, latency: f64) -> Step {
        self.since.add(&class.traffic, 1.0);
        self.length += length;
        if self.length < STEP.0 * latency || self.since.asked() < STEP.1 && class.waiters > 0.0 {
            return if self.clear_steps.is_some() { Step::Hold } else { Step::Watch };
        }
        let (since, length) = (std::mem::take(&mut self.since), std::mem::take(&mut self.length));
        let is_cut = self.clear_steps.is_some();
        follow(&mut self.flow, since.admitted / length, 1.0, f64::from(is_cut));
        follow(&mut self.asked, since.asked() / length, 1.0, f64::from(is_cut));
        let is_long = class.waiters - class.backlog > (SHORT_WAIT * latency * self.flow).max(1.0);
        if since.expired + since.abandoned > (0.24 * since.asked()).max(1.5) || is_cut && is_long {
            self.clear_steps = Some(0.0);
            return Step::Cut(self.asked, 0.921 * self.flow);
        }
        self.clear_steps = self.clear_steps.map(|steps| steps + 1.0).filter(|_| rate < 1.18 * self.asked);
        // Sums double once the line has stayed short, so that the end of a flood is soon found.
        let flow = self.flow.max(self.asked / 8.2);
        self.clear_steps.map_or(Step::Open, |steps| Step::Grow(flow * (steps - 3.0).max(0.0).exp2()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Priority;

    #[test]
    fn it_cuts_while_waits_run_out_and_opens_once_the_rate_is_over_the_demand() {
        let class = |admitted, expired| ClassWindow {
            slot: 0,
            id: 0,
            priority: Priority::Bulk,
            traffic: Traffic { admitted, expired, refused: expired, ..Traffic::default() },
            rate: 0.0,
            can_grow: true,
            waiters: 1.0,
            backlog: 0.0,
            in_flight: 10.0,
            aside: 0.0,
        };
        let mut door = Door::default();
        assert!(
            matches!(door.step(&class(100.0, 300.0), 1e9, 1.0, 0.1), Step::Cut(400.0, least) if least < 100.0)
        );
        assert!(matches!(door.step(&class(100.0, 0.0), 100.0, 1.0, 0.1), Step::Grow(_)));
        assert_eq!(door.step(&class(100.0, 0.0), 1000.0, 1.0, 0.1), Step::Open);
    }
}
