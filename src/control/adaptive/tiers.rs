//! The classes of each priority, summed. A class is told only these sums, never another's state.

use super::Member;

/// A rate is wound up when it is this many times what the guard lets the class use. Bulk work's cut then
/// still leaves it above that.
const WOUND_UP: f64 = 3.0;

/// Amounts of work are in requests being worked on at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tier {
    /// The classes that asked for anything, and those that are greedy.
    pub(super) asking: f64,
    pub(super) greedy: f64,
    /// The work that the greedy ones' rates allow, and that they got.
    allowed: f64,
    used: f64,
    guarded: bool,
}

impl Tier {
    /// The work that a greedy class gets.
    pub(super) fn fair_share(&self) -> f64 {
        self.used / self.greedy.max(1.0)
    }

    fn presses_the_guard(&self) -> bool {
        self.guarded && self.greedy > 0.0
    }

    pub(super) fn is_wound_up(&self) -> bool {
        self.presses_the_guard() && self.allowed > WOUND_UP * self.used
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tiers(pub(super) [Tier; 3]);

impl Tiers {
    pub(super) fn of(members: &[Member<'_>]) -> Self {
        let mut tiers = Self::default();
        for member in members {
            let (class, demand) = (&member.class, &member.memory.demand);
            let tier = &mut tiers.0[class.priority.index()];
            tier.asking += if class.asked() { 1.0 } else { 0.0 };
            tier.guarded |= class.traffic.guarded > 0.0;
            if demand.greedy {
                tier.greedy += 1.0;
                tier.allowed += class.rate / member.tokens_per_work;
                tier.used += demand.used / member.tokens_per_work;
            }
        }
        tiers
    }

    pub(super) fn hold_back_work(&self) -> bool {
        self.0.iter().any(|tier| tier.guarded || tier.greedy > 0.0)
    }

    pub(super) fn press_the_guard(&self) -> bool {
        self.0.iter().any(Tier::presses_the_guard)
    }

    /// The most important priority that has a greedy class.
    pub(super) fn first_greedy(&self) -> Option<usize> {
        self.0.iter().position(|tier| tier.greedy > 0.0)
    }
}
