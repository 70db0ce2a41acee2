//! Whether overloads exceed what is usual for this resource.

use super::blame::Blame;
use super::blend;
use crate::control::window::Window;

/// Overloads up to this share, plus `USUAL_MARGIN` times the usual share, are tolerated.
const TOLERATED: f64 = 0.1;
const USUAL_MARGIN: f64 = 1.5;

/// A larger share is an outage, and is never taken for usual.
const MOST_USUAL: f64 = 0.45;

/// Outcomes in one trial.
const TRIAL: f64 = 50.0;

#[derive(Debug, Default)]
pub(super) struct Errors {
    usual: f64,
    /// The share over the last few outcomes, which carries an outage through nearly empty windows.
    recent: f64,
    outcomes: f64,
    overloads: f64,
    time: f64,
    blame: Blame,
}

impl Errors {
    /// Whether nearly everything fails.
    pub(super) fn is_outage(&self) -> bool {
        self.recent > 0.8
    }

    pub(super) fn are_failing(&mut self, window: &Window<'_>, slow: bool) -> bool {
        let overloads = window.total.overloaded;
        let outcomes = window.total.succeeded + overloads;
        if outcomes > 0.0 {
            blend(&mut self.recent, overloads / outcomes, outcomes / (outcomes + 5.0));
        }
        self.learn(outcomes, overloads, window.length, slow);
        let tolerated = TOLERATED + USUAL_MARGIN * self.usual;
        overloads >= 2.0 + tolerated * outcomes
            || (overloads == outcomes && overloads > 0.0 && self.is_outage())
    }

    fn learn(&mut self, outcomes: f64, overloads: f64, length: f64, slow: bool) {
        self.outcomes += outcomes;
        self.overloads += overloads;
        self.time += length;
        if self.outcomes < TRIAL {
            return;
        }
        let (share, load) = (self.overloads / self.outcomes, self.outcomes / self.time);
        (self.outcomes, self.overloads, self.time) = (0.0, 0.0, 0.0);
        if slow || share > MOST_USUAL + TOLERATED {
            self.blame.forget();
        } else if share < self.usual + (0.5 * TOLERATED).max(2.0 * (self.usual / TRIAL).sqrt()) {
            self.blame.forget();
            blend(&mut self.usual, share, 0.05);
        } else if self.blame.acquits(load, share.min(TOLERATED + self.usual)) {
            self.usual = share;
        }
        self.usual = self.usual.min(MOST_USUAL);
    }
}
