//! How much one class asks for, and whether it is the one that has to give way.

use super::blend;
use crate::control::window::ClassWindow;

/// Demand and usage are averaged over this many seconds.
const MEMORY: f64 = 0.25;

/// A class is short of tokens when it asks for this many times what it gets.
const SHORT: f64 = 1.1;

/// How far one window moves the mean cost of a request. Costs are exact, so they need little averaging.
const COST_GAIN: f64 = 0.5;

#[derive(Debug, Default)]
pub(crate) struct Demand {
    /// Tokens a second asked for, and admitted.
    pub(super) asked: f64,
    pub(super) used: f64,
    extra_tokens: f64,
    last_read: f64,
    pub(super) greedy: bool,
}

impl Demand {
    pub(super) fn tokens_per_request(&self) -> f64 {
        1.0 + self.extra_tokens
    }

    /// Follows the class up to `now` on the law's own clock. It turns greedy when it asks for more than its
    /// rate, and stays so while it asks for more than `fair_rate`, what the greedy of its priority get.
    pub(super) fn read(&mut self, class: &ClassWindow, now: f64, length: f64, fair_rate: f64) {
        let traffic = &class.traffic;
        if traffic.admitted > 0.0 {
            blend(&mut self.extra_tokens, traffic.tokens / traffic.admitted - 1.0, COST_GAIN);
        }
        let slept = (now - length - std::mem::replace(&mut self.last_read, now)).max(0.0);
        let fade = MEMORY / (MEMORY + slept);
        (self.used, self.asked) = (self.used * fade, self.asked * fade);

        let used = traffic.tokens - traffic.waived * self.tokens_per_request();
        let unmet = (traffic.refused + class.waiters) * self.tokens_per_request();
        let gain = length / (length + MEMORY);
        blend(&mut self.used, used / length, gain);
        blend(&mut self.asked, (used + unmet) / length, gain);
        let enough = if self.greedy { class.rate.min(fair_rate) } else { class.rate };
        self.greedy = class.can_grow && self.asked > enough && self.asked > SHORT * self.used;
    }
}
