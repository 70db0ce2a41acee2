//! AIMD for a class whose line stands. Waiting has not worked, so its rate is cut until few join in vain, and the
//! rest are refused at once.

use super::patience::SHORT_WAIT;
use super::tally::follow;
use crate::control::window::{ClassWindow, Traffic};

/// The rate takes a step in this many latencies, once this many requests have come.
const STEP: (f64, f64) = (2.5, 8.0);

/// The share of a step's arrivals that run out of time when the rate is first cut.
const EXPIRING: f64 = 0.13;

/// What the rate does in a tick. Figures are in requests a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Open,
    Hold,
    /// From what is asked, by the class's factor, to a little under what starts.
    Cut {
        asked: f64,
        at_least: f64,
    },
    /// By the class's sum, scaled to this flow.
    Grow {
        flow: f64,
    },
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
        if self.clear_steps.is_none() && self.length == 0.0 && class.waiters == class.backlog {
            return Step::Open;
        }
        self.since.add(&class.traffic, 1.0);
        self.length += length;
        if self.length < STEP.0 * latency || self.since.asked() < STEP.1 && class.waiters > 0.0 {
            return if self.clear_steps.is_some() { Step::Hold } else { Step::Open };
        }
        let (since, length) = (std::mem::take(&mut self.since), std::mem::take(&mut self.length));
        let memory = if self.clear_steps.is_some() { 1.0 } else { 0.0 };
        follow(&mut self.flow, since.admitted / length, 1.0, memory);
        follow(&mut self.asked, since.asked() / length, 1.0, memory);
        let is_long = class.waiters - class.backlog > (SHORT_WAIT * latency * self.flow).max(1.0);
        if since.expired + since.abandoned > (EXPIRING * since.asked()).max(2.0)
            || self.clear_steps.is_some() && is_long
        {
            self.clear_steps = Some(0.0);
            return Step::Cut { asked: self.asked, at_least: 0.9 * self.flow };
        }
        self.clear_steps = self.clear_steps.map(|steps| steps + 1.0).filter(|_| rate < 1.5 * self.asked);
        // Sums double once the line has stayed short, so that the end of a flood is soon found.
        let flow = self.flow.max(self.asked / 10.0);
        self.clear_steps.map_or(Step::Open, |steps| Step::Grow { flow: flow * (steps - 3.0).max(0.0).exp2() })
    }
}
