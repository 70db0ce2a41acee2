//! Whether overloads exceed what is usual for this resource.

use super::blame::Blame;
use super::blend;
use crate::control::window::Window;

/// Overloads up to this share, plus `USUAL_MARGIN` times the usual share, are tolerated.
const TOLERATED: f64 = 0.1;
const USUAL_MARGIN: f64 = 1.5;

/// A larger share is an outage, and is never taken for usual.
const MOST_USUAL: f64 = 0.45;

/// The usual share until outcomes say otherwise. From zero, a share just over the tolerance is learned slowly.
const FIRST_USUAL: f64 = 0.08;

/// A trial is near the usual share within this much, or this many standard deviations of chance.
const NEAR: f64 = TOLERATED / 2.0;
const NEAR_DEVIATIONS: f64 = 2.0;

/// How far one trial that is near the usual share moves it.
const GAIN: f64 = 0.05;

/// The recent share is averaged over this many outcomes, and above this it is an outage.
const RECENT_OUTCOMES: f64 = 5.0;
const OUTAGE: f64 = 0.8;

/// A window may have this many overloads by chance, however few its outcomes.
const BY_CHANCE: f64 = 2.0;

/// Outcomes in one trial.
const TRIAL: f64 = 50.0;

#[derive(Debug)]
pub(super) struct Errors {
    usual: f64,
    /// The share over the last few outcomes, which carries an outage through nearly empty windows.
    recent: f64,
    outcomes: f64,
    overloads: f64,
    time: f64,
    blame: Blame,
}

impl Default for Errors {
    fn default() -> Self {
        Self {
            usual: FIRST_USUAL,
            recent: 0.0,
            outcomes: 0.0,
            overloads: 0.0,
            time: 0.0,
            blame: Blame::default(),
        }
    }
}

impl Errors {
    /// Whether nearly everything fails.
    pub(super) fn is_outage(&self) -> bool {
        self.recent > OUTAGE
    }

    pub(super) fn are_failing(&mut self, window: &Window<'_>, slow: bool) -> bool {
        let overloads = window.total.overloaded;
        let outcomes = window.total.succeeded + overloads;
        if outcomes > 0.0 {
            blend(&mut self.recent, overloads / outcomes, outcomes / (outcomes + RECENT_OUTCOMES));
        }
        self.learn(outcomes, overloads, window.length, slow);
        let tolerated = TOLERATED + USUAL_MARGIN * self.usual;
        overloads >= BY_CHANCE + tolerated * outcomes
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
        } else if share < self.usual + NEAR.max(NEAR_DEVIATIONS * (self.usual / TRIAL).sqrt()) {
            self.blame.forget();
            blend(&mut self.usual, share, GAIN);
        } else if self.blame.acquits(load, share.min(TOLERATED + self.usual)) {
            self.usual = share;
        }
        self.usual = self.usual.min(MOST_USUAL);
    }
}
