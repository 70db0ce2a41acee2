//! The rate that a class is held to, and the ways it moves: growth, cuts, overrides and new settings.
//!
//! Each move converts the bucket, so that it keeps its tokens and gains none. The rate and the bucket are
//! two words: a request that falls between the two writes may see too many tokens or too few, never more
//! than the burst.

use super::bucket::Pace;
use super::growth::{Growth, Stamp};
use super::rate::Step;
use super::settings::Settings;
use super::state::ClassState;
use crate::clock::Nanos;
use crate::sync::{Acquire, Relaxed, Release, lock};
use crate::{Class, Error};

/// Two tokens, so that a caller who is a little late for one does not lose the next.
pub(super) const PROMISED_BURST: u32 = 2;

/// How long a burst stays stretched for a costly request that does not come back: a patient client's retry.
const STRETCH_TIME: Nanos = 60_000_000_000;

/// A burst that is not set holds 50 ms of the rate, which rides out a late timer or a paused thread, and
/// two tokens more for random arrivals at low rates.
#[inline]
pub(super) fn default_burst(rate: f64) -> u32 {
    const SECONDS: f64 = 0.05;
    const MOST: f64 = 1e6;
    (2.0 + rate * SECONDS).min(MOST) as u32
}

impl ClassState {
    /// The law's rate, whatever an override says.
    #[inline]
    pub(crate) fn learned_rate(&self) -> f64 {
        self.live.bound(self.rate.load().0)
    }

    /// The rate in force.
    pub(crate) fn rate_at(&self, now: Nanos) -> f64 {
        self.pinned(now).unwrap_or_else(|| self.learned_rate())
    }

    /// Whether the law could give the class more. If not, its refusals are the user's wish.
    pub(crate) fn can_grow(&self) -> bool {
        self.pinned_until.load(Relaxed) == 0 && self.learned_rate() < self.live.ceiling.get()
    }

    #[inline]
    pub(super) fn burst_at(&self, rate: f64) -> u32 {
        self.live.burst().unwrap_or_else(|| default_burst(rate).saturating_add(self.large_cost.load(Relaxed)))
    }

    /// Lets the bucket save up `cost` on top of its burst, which cheaper requests keep drawing on.
    #[cold]
    pub(super) fn stretch_burst(&self, now: Nanos, rate: f64, cost: u32) -> u32 {
        self.stretched_at.store(now, Relaxed);
        self.large_cost.store(cost, Relaxed);
        default_burst(rate).saturating_add(cost)
    }

    /// Ends a stretch that nobody has claimed. The savings stay in the bucket's word until a cheaper request
    /// or a change of rate cuts them off, so a costly request that comes back now still finds them.
    fn relax_burst(&self, now: Nanos) {
        let lapsed = || now.saturating_sub(self.stretched_at.load(Relaxed)) > STRETCH_TIME;
        if self.large_cost.load(Relaxed) > 0 && self.waiters() == 0 && lapsed() {
            self.large_cost.store(0, Relaxed);
        }
    }

    #[inline]
    pub(super) fn pace(&self, rate: f64) -> Pace {
        Pace::new(rate, self.burst_at(rate))
    }

    /// Applies this tick's increase if nobody has yet.
    #[inline]
    pub(super) fn refill(&self, now: Nanos) {
        // The stamp is read first, so the growth word is never older than the one that set it.
        let seen = self.rate.load().1;
        let growth = self.gate.growth();
        if seen != growth.stamp() {
            self.grow(now, seen, growth);
        }
    }

    #[cold]
    fn grow(&self, now: Nanos, seen: Stamp, growth: Growth) {
        let priority = self.live.priority();
        let increase = if growth.released(priority) && !self.greedy.load(Relaxed) {
            Class::MAX_RATE
        } else {
            self.live.increase.get() * growth.scale(priority) * self.increase_unit.get()
        };
        let step = self.rate.grow(seen, growth.stamp(), |rate| self.live.bound(rate + increase));
        self.gate.wakes.raise(self.slot);
        self.follow(now, step);
        self.relax_burst(now);
    }

    /// Multiplies the lower of the rate and `from` by the class's factor.
    pub(crate) fn cut(&self, now: Nanos, from: f64) {
        let factor = self.live.decrease.get();
        let step = self.rate.change(|rate| self.live.bound(rate.min(from) * factor));
        if step.is_some() {
            self.follow(now, step);
            self.revoke_leases();
        }
    }

    fn follow(&self, now: Nanos, step: Option<Step>) {
        if let Some((before, after)) = step
            && before != after
            && self.pinned(now).is_none()
        {
            self.bucket.convert(now, self.pace(before), self.pace(after));
        }
    }

    /// The overriding rate. The first caller to find it expired ends the override.
    #[inline]
    pub(super) fn pinned(&self, now: Nanos) -> Option<f64> {
        match self.pinned_until.load(Acquire) {
            0 => None,
            until if now < until || until == Nanos::MAX => Some(self.pinned_rate.get()),
            until => {
                self.expire(until);
                None
            }
        }
    }

    #[cold]
    fn expire(&self, until: Nanos) {
        let pinned = self.pinned_rate.get();
        if self.pinned_until.compare_exchange(until, 0, Relaxed, Relaxed).is_ok() {
            self.switch(until, self.running_pace(pinned));
        }
    }

    fn running_pace(&self, rate: f64) -> Option<Pace> {
        (rate > 0.0).then(|| self.pace(rate))
    }

    /// Carries the tokens from the pace that held until `now` to the one in force. A pause leaves none.
    fn switch(&self, now: Nanos, from: Option<Pace>) {
        match from.zip(self.running_pace(self.rate_at(now))) {
            Some((from, to)) => self.bucket.convert(now, from, to),
            None => self.bucket.empty(now),
        }
    }

    /// Runs a user's change, one at a time, and makes it take hold.
    fn alter<T>(&self, change: impl FnOnce(&mut Settings, Nanos) -> T) -> T {
        let mut settings = lock(&self.settings);
        let now = self.gate.now();
        let before = self.running_pace(self.rate_at(now));
        let result = change(&mut settings, now);
        self.switch(now, before);
        drop(settings);
        self.announce_change();
        result
    }

    pub(super) fn pin(&self, rate: f64, lasting: Nanos) {
        self.alter(|_, now| {
            self.pinned_rate.set(rate.min(Class::MAX_RATE));
            self.pinned_until.store(now.saturating_add(lasting).max(1), Release);
        });
    }

    pub(super) fn unpin(&self) {
        self.alter(|_, _| self.pinned_until.store(0, Release));
    }

    pub(super) fn edit(&self, edit: impl FnOnce(Settings) -> Settings) -> Result<(), Error> {
        self.alter(|settings, _| {
            let edited = edit(*settings);
            edited.validate()?;
            *settings = edited;
            self.live.set(settings, &self.gate.defaults);
            self.rate.change(|rate| self.live.bound(rate));
            Ok(())
        })
    }
}
