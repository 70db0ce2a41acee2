//! The classes of each priority, summed. A class is told only these sums, never another's state.

use super::Member;

/// A rate is wound up when it is this many times what the guard lets the class use. Bulk work's cut then
/// still leaves it above that.
const WOUND_UP: f64 = 3.0;

/// Greedy classes with under this share of the capacity get too little to show what more would bring.
const STARVED: f64 = 0.02;

/// Demand fits while it is under this many times the capacity.
const OVERSUBSCRIBED: f64 = 1.15;

/// Amounts of work are in requests being worked on at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tier {
    /// The classes that asked for anything, and those that are greedy.
    pub(super) asking: f64,
    pub(super) greedy: f64,
    /// The work that the greedy ones' rates allow, and that they got.
    allowed: f64,
    used: f64,
    /// The work that all the classes asked for.
    asked: f64,
    guarded: bool,
}

impl Tier {
    pub(super) fn is_starved(&self, capacity: f64) -> bool {
        self.used < STARVED * capacity
    }

    fn presses_the_guard(&self) -> bool {
        self.guarded && self.greedy > 0.0
    }

    pub(super) fn is_wound_up(&self, capacity: f64) -> bool {
        self.presses_the_guard() && self.allowed > capacity.max(WOUND_UP * self.used)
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
            tier.asked += demand.asked / member.tokens_per_work;
            tier.guarded |= class.traffic.guarded > 0.0;
            if demand.greedy {
                tier.greedy += 1.0;
                tier.allowed += class.rate / member.tokens_per_work;
                tier.used += demand.used / member.tokens_per_work;
            }
        }
        tiers
    }

    /// The work that a greedy class of this priority gets, or no limit once there is room for what it asks.
    pub(super) fn fair_share(&self, priority: usize, capacity: f64) -> f64 {
        let (tier, asked) =
            (&self.0[priority], self.0[..=priority].iter().map(|tier| tier.asked).sum::<f64>());
        if asked > OVERSUBSCRIBED * capacity { tier.used / tier.greedy.max(1.0) } else { f64::INFINITY }
    }

    pub(super) fn hold_back_work(&self) -> bool {
        self.0.iter().any(|tier| tier.guarded || tier.greedy > 0.0)
    }

    /// Whether the guard, rather than a rate, stops the most important of the greedy classes.
    pub(super) fn press_the_guard(&self) -> bool {
        self.first_greedy().is_some_and(|first| self.0[first].guarded)
    }

    /// The most important priority that has a greedy class.
    pub(super) fn first_greedy(&self) -> Option<usize> {
        self.0.iter().position(|tier| tier.greedy > 0.0)
    }
}
