//! What the law tells of itself: whether work is refused or critical work fails, of which class, and why.

use crate::Priority;
use crate::control::window::{ClassWindow, Window};

/// In seconds, how long trouble shows after its last sign, so that it does not flicker.
const SHOWN_FOR: f64 = 2.0;

/// Critical work fails when over this share of its last few dozen requests did. A few always do.
const FAILING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    /// A limit refuses work.
    Limit,
    /// A rate that the law has cut does.
    Rate,
    Errors,
    GivenUp,
}

#[derive(Debug, Default)]
pub(super) struct Trouble {
    /// The last sign, its class's priority and slot, and how long ago it was.
    last: Option<(Sign, Priority, usize, f64)>,
    /// Moving sums of the critical requests that ended, failed, and were given up.
    critical: [f64; 3],
}

impl Trouble {
    /// Takes a tick. `lost` is how many of a class's requests timed out or were given up in flight.
    pub(super) fn step(&mut self, window: &Window<'_>, lost: impl Fn(usize) -> f64) -> Option<(Sign, usize)> {
        self.last = self.last.map(|(sign, priority, slot, age)| (sign, priority, slot, age + window.length));
        self.last.take_if(|last| last.3 > SHOWN_FOR);
        for (index, class) in window.classes.iter().enumerate() {
            let is_critical = class.priority == Priority::Critical;
            let failing = is_critical.then(|| self.failing(class, lost(index))).flatten();
            let traffic = &class.traffic;
            let held = traffic.held + traffic.held_alone + traffic.capped + traffic.rationed;
            // What a user's own rate refuses is no trouble.
            let by_rate = class.can_grow.then_some(Sign::Rate);
            let cause = if held + traffic.expired > 0.0 { Some(Sign::Limit) } else { by_rate };
            let leads = self.last.is_none_or(|last| class.priority <= last.1 || last.3 > SHOWN_FOR / 2.0);
            let sign = cause.filter(|_| traffic.refused > 0.0).or(failing).filter(|_| leads);
            self.last = sign.map(|sign| (sign, class.priority, class.slot, 0.0)).or(self.last);
        }
        self.last.map(|(sign, _, slot, _)| (sign, slot))
    }

    fn failing(&mut self, class: &ClassWindow, lost: f64) -> Option<Sign> {
        let traffic = &class.traffic;
        let (ended, gone) = (traffic.ended + traffic.abandoned, lost + traffic.abandoned);
        let new = [ended, (traffic.overloaded - lost).max(0.0), gone];
        self.critical = [0, 1, 2].map(|at| self.critical[at] * (-new[0] / 40.0).exp() + new[at]);
        let [ended, failed, given_up] = self.critical;
        let is_failing = new[1] + new[2] > 0.0 && failed + given_up > (FAILING * ended).max(2.0);
        is_failing.then_some(if failed > given_up { Sign::Errors } else { Sign::GivenUp })
    }
}
