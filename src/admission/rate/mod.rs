//! A class's rate, the bucket that enforces it, and the ways it moves: growth, cuts, overrides and settings.
//!
//! Each move converts the bucket, so that it keeps its tokens and gains none. The rate and the bucket are
//! two words: a request that falls between the two writes may see too many tokens or too few, never more
//! than the burst.

mod bounds;
mod bucket;
mod burst;
mod growth;
mod overrides;
mod quota;
mod word;

use crossbeam_utils::CachePadded;

use self::bounds::Bounds;
use self::bucket::{Bucket, Pace};
use self::burst::{Stretch, stated_burst, usual_burst};
pub(super) use self::growth::GrowthWord;
pub(crate) use self::growth::{Growth, Stamp};
use self::overrides::Override;
pub(super) use self::quota::Quota;
use self::word::{RateWord, Step};
use super::fairness::Standing;
use super::settings::{Defaults, MAX_RATE, Settings};
use crate::clock::Timeline;
use crate::sync::{AtomicBool, Relaxed, RelaxedCell};
use crate::time::{Nanos, Timestamp};
use crate::{Reason, Rejected};

/// The floor's bucket holds two tokens at least, so that a caller who is a little late for one does not
/// lose the next.
const LEAST_FLOOR_BURST: u32 = 2;

/// What changes once a tick at most. It shares no cache line with another class, or with the buckets.
#[derive(Debug)]
struct Rate {
    word: RateWord,
    bounds: Bounds,
    overriding: Override,
    /// From the law: tokens a second for one unit of increase.
    increase_unit: RelaxedCell<f64>,
    /// Whether the rate was cut for a standing line. Then it is paid only by those who join that line.
    guards_line: AtomicBool,
}

#[derive(Debug)]
struct Buckets {
    main: Bucket,
    /// Fills at the user's floor, and pays for requests that go past the law's concurrency limit.
    floor: Bucket,
    /// Holds cheap requests to the usual burst while the main bucket saves up for a costly one.
    cheap: Bucket,
    /// Pays for joining a standing line.
    line: Bucket,
    stretch: Stretch,
}

#[derive(Debug)]
pub(super) struct RateLimiter {
    rate: CachePadded<Rate>,
    buckets: CachePadded<Buckets>,
}

/// What the rate allows one request, at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    now: Timestamp,
    rate: f64,
    burst: u32,
    /// The burst of the `cheap` bucket, if this request must pass it.
    cheap_burst: Option<u32>,
    /// The tokens that the request must leave for lighter keys.
    reserve: u32,
    /// Whether nothing throttles the class, so that it takes no token.
    pub(super) is_free: bool,
    pub(super) is_overridden: bool,
    /// Whether the user has set this very rate, which the law's concurrency limit may then not lower.
    pub(super) is_users: bool,
    is_burst_set: bool,
}

impl Allowance {
    pub(super) fn for_key(mut self, standing: Standing, cost: u32) -> Self {
        if !self.is_burst_set && self.cheap_burst.is_none() {
            self.burst = self.burst.max(standing.least_burst(cost));
        }
        Self { reserve: standing.tokens_to_leave(self.cheap_burst.unwrap_or(self.burst), cost), ..self }
    }
}

/// The burst of a class that has set none.
fn unset_burst(bounds: &Bounds, rate: f64) -> u32 {
    let is_stated = rate == bounds.ceiling() && rate < MAX_RATE && !bounds.is_fixed();
    usual_burst(rate).max(if is_stated { stated_burst(rate) } else { 0 })
}

impl RateLimiter {
    /// `stamp` is the current one, as an increase from before the class existed is not its to act on.
    pub(super) fn new(
        settings: &Settings,
        defaults: &Defaults,
        rate: f64,
        stamp: Stamp,
        now: Timestamp,
    ) -> Self {
        let bounds = Bounds::default();
        bounds.set(settings, defaults);
        let rate = bounds.clamp(rate);
        let full = |rate: f64, burst: u32| Bucket::full(now, Pace::new(rate, burst));
        let burst = settings.burst.unwrap_or_else(|| unset_burst(&bounds, rate));
        let buckets = Buckets {
            main: full(rate, burst),
            floor: full(settings.floor(), LEAST_FLOOR_BURST),
            cheap: full(rate, burst),
            line: full(rate, burst),
            stretch: Stretch::default(),
        };
        let rate = Rate {
            word: RateWord::new(rate, stamp),
            bounds,
            overriding: Override::default(),
            increase_unit: RelaxedCell::new(1.0),
            guards_line: AtomicBool::new(false),
        };
        Self { rate: rate.into(), buckets: buckets.into() }
    }

    /// What holds now for a request of this cost, or why nothing of that cost can pass.
    #[inline]
    pub(super) fn allowance(&self, now: Timestamp, cost: u32) -> Result<Allowance, Rejected> {
        let (overriding, set_burst) = (self.overriding(now), self.rate.bounds.burst());
        if set_burst.is_some_and(|burst| cost > burst) {
            return Err(Rejected::indefinitely(Reason::CostTooLarge));
        }
        let rate = match overriding {
            Some((0.0, Timestamp::NEVER)) => return Err(Rejected::indefinitely(Reason::Paused)),
            Some((0.0, until)) => return Err(Rejected::after(Reason::Paused, until.since(now))),
            Some((rate, _)) => rate,
            None => self.enforced(),
        };
        let is_free = rate >= MAX_RATE && set_burst.is_none() && overriding.is_none();
        let (burst, cheap_burst) = match set_burst {
            Some(burst) => (burst, None),
            None if is_free => (u32::MAX, None),
            None => self.bursts_for(cost, rate, now),
        };
        let (is_overridden, is_burst_set) = (overriding.is_some(), set_burst.is_some());
        let is_users = is_overridden || self.rate.bounds.is_fixed();
        Ok(Allowance {
            now,
            rate,
            burst,
            cheap_burst,
            reserve: 0,
            is_free,
            is_overridden,
            is_users,
            is_burst_set,
        })
    }

    fn bursts_for(&self, cost: u32, rate: f64, now: Timestamp) -> (u32, Option<u32>) {
        let (usual, stretch) = (unset_burst(&self.rate.bounds, rate), self.buckets.stretch.tokens());
        if cost > usual && cost >= stretch {
            self.buckets.stretch.extend(cost, now);
            return (usual.saturating_add(cost), None);
        }
        (usual.saturating_add(stretch), (cost < stretch).then(|| usual.max(cost)))
    }

    /// Takes as many tokens as there are from `least` to `most`, or says how long `least` will take.
    #[inline]
    pub(super) fn take(
        &self,
        allowance: &Allowance,
        least: u32,
        most: u32,
        time: &Timeline,
    ) -> Result<u32, Nanos> {
        if allowance.is_free {
            return Ok(most);
        }
        let take = |bucket: &Bucket, burst: u32, most: u32| {
            let (now, pace) = (allowance.now, Pace::new(allowance.rate, burst).leaving(allowance.reserve));
            match bucket.take(now, pace, least, most) {
                // The thread was paused after it read the clock, and others have spent past its time.
                Err(_) if bucket.is_ahead_of(now) => bucket.take(time.now(), pace, least, most),
                taken => taken,
            }
        };
        let Buckets { main, cheap, stretch, .. } = &*self.buckets;
        let Some(cheap_burst) = allowance.cheap_burst else {
            return take(main, allowance.burst, most).inspect(|_| stretch.end_if_paid(least));
        };
        let allowed = take(cheap, cheap_burst, most)?;
        let taken = take(main, allowance.burst, allowed);
        cheap.give_back(allowance.now, Pace::new(allowance.rate, cheap_burst), allowed - taken.unwrap_or(0));
        taken
    }

    /// Returns tokens that were taken and not used, as far as the burst has room.
    pub(super) fn give_back(&self, tokens: u32, now: Timestamp) {
        let Some(rate) = (tokens > 0).then(|| self.in_force(now)).filter(|&rate| rate > 0.0) else { return };
        self.buckets.main.give_back(now, self.pace(rate), tokens);
        if self.buckets.stretch.tokens() > 0 {
            self.buckets.cheap.give_back(now, Pace::new(rate, unset_burst(&self.rate.bounds, rate)), tokens);
        }
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.rate.bounds.is_fixed()
    }

    pub(super) fn has_floor(&self) -> bool {
        self.rate.bounds.users_floor().is_some()
    }

    /// Pays for one request out of the user's floor, or says when it could.
    #[cold]
    pub(super) fn take_from_floor(&self, cost: u32, now: Timestamp) -> Result<(), Nanos> {
        let floor = self.rate.bounds.users_floor().ok_or(Nanos::FOREVER)?;
        let pace = Pace::new(floor, self.burst_at(floor).max(LEAST_FLOOR_BURST).max(cost));
        self.buckets.floor.take(now, pace, cost, cost).map(drop)
    }

    /// How long it takes, at the rate in force, until the bucket has paid out `tokens`.
    pub(super) fn time_until(&self, tokens: u64, now: Timestamp) -> Nanos {
        match self.overriding(now) {
            Some((0.0, until)) => until.wait_from(now),
            overriding => {
                let pace = self.pace(overriding.map_or_else(|| self.enforced(), |(rate, _)| rate));
                pace.time_for(tokens as f64 - self.buckets.main.tokens(now, pace))
            }
        }
    }

    /// The law's rate, whatever an override says.
    pub(super) fn learned(&self) -> f64 {
        self.rate.bounds.clamp(self.rate.word.load().0)
    }

    /// The rate that every request pays, unless there is an override.
    fn enforced(&self) -> f64 {
        if self.guards_line() { self.rate.bounds.ceiling() } else { self.learned() }
    }

    /// Pays for one request's place in a standing line, or says when it could.
    pub(super) fn take_for_line(&self, cost: u32, standing: Standing, now: Timestamp) -> Result<(), Nanos> {
        let rate = self.learned();
        let burst = usual_burst(rate).max(cost).max(standing.least_burst(cost));
        let pace = Pace::new(rate, burst).leaving(standing.tokens_to_leave(burst, cost));
        self.buckets.line.take(now, pace, cost, cost).map(drop)
    }

    /// Whether nothing throttles the class, so that it takes no token.
    #[inline]
    pub(super) fn is_free(&self) -> bool {
        self.enforced() >= MAX_RATE
            && self.rate.bounds.burst().is_none()
            && self.rate.overriding.get().is_none()
    }

    fn in_force(&self, now: Timestamp) -> f64 {
        self.overriding(now).map_or_else(|| self.enforced(), |(rate, _)| rate)
    }

    /// The rate that a flood of requests would meet.
    pub(super) fn current(&self, now: Timestamp) -> f64 {
        self.overriding(now).map_or_else(|| self.learned(), |(rate, _)| rate)
    }

    /// Whether the law could give the class more. If not, its refusals are the user's wish.
    pub(super) fn can_grow(&self) -> bool {
        self.rate.overriding.get().is_none() && self.learned() < self.rate.bounds.ceiling()
    }

    pub(super) fn guards_line(&self) -> bool {
        self.rate.guards_line.load(Relaxed)
    }

    /// The last tick in which the class was asked for a token.
    pub(super) fn last_asked(&self) -> Stamp {
        self.rate.word.load().1
    }

    pub(super) fn burst_at(&self, rate: f64) -> u32 {
        self.rate.bounds.burst().unwrap_or_else(|| {
            unset_burst(&self.rate.bounds, rate).saturating_add(self.buckets.stretch.tokens())
        })
    }

    fn pace(&self, rate: f64) -> Pace {
        Pace::new(rate, self.burst_at(rate))
    }

    /// Applies this tick's increase if nobody has yet. Returns whether the tick was new to the class.
    #[inline]
    pub(super) fn refill(&self, growth: &GrowthWord, now: Timestamp) -> bool {
        // The stamp is read first, so the growth word is never older than the one that set it.
        let seen = self.last_asked();
        let (stamp, growth) = growth.load();
        if seen != stamp {
            self.grow(seen, stamp, growth, now);
        }
        seen != stamp
    }

    fn grow(&self, seen: Stamp, stamp: Stamp, growth: Growth, now: Timestamp) {
        let Rate { word, bounds, increase_unit, .. } = &*self.rate;
        let increase = match growth {
            Growth::Hold => 0.0,
            Growth::Release if !self.guards_line() => MAX_RATE,
            Growth::Add | Growth::Release => bounds.coefficients().increase * increase_unit.get(),
        };
        self.follow(word.grow(seen, stamp, |rate| bounds.clamp(rate + increase)), now);
    }

    /// Ends a stretch of the burst whose costly request has not come back.
    pub(super) fn relax_burst(&self, now: Timestamp) {
        self.buckets.stretch.end_if_abandoned(now);
    }

    /// Multiplies the lower of the rate and `from` by the class's factor, but stops at `at_least`.
    pub(super) fn cut(&self, from: f64, at_least: f64, now: Timestamp) {
        let Rate { word, bounds, .. } = &*self.rate;
        let factor = bounds.coefficients().decrease;
        self.follow(word.change(|rate| bounds.clamp((rate.min(from) * factor).max(at_least.min(rate)))), now);
    }

    /// What the law leaves for the class's next increase.
    pub(super) fn prepare_increase(&self, unit: f64, guards_line: bool) {
        self.rate.increase_unit.update(unit);
        if self.guards_line() && !guards_line {
            // The cut was for the line alone, and ends with it.
            self.rate.word.change(|_| self.rate.bounds.ceiling());
        }
        if guards_line != self.guards_line() {
            self.rate.guards_line.store(guards_line, Relaxed);
        }
    }

    fn follow(&self, step: Option<Step>, now: Timestamp) {
        if let Some((before, after)) = step
            && before != after
            && !self.guards_line()
            && self.overriding(now).is_none()
        {
            self.buckets.main.convert(now, self.pace(before), self.pace(after));
        }
    }

    /// The overriding rate and its expiry. The first caller to find it expired ends the override.
    pub(super) fn overriding(&self, now: Timestamp) -> Option<(f64, Timestamp)> {
        let (rate, until) = self.rate.overriding.get()?;
        if now < until || until == Timestamp::NEVER {
            return Some((rate, until));
        }
        self.expire(rate, until);
        None
    }

    #[cold]
    fn expire(&self, rate: f64, until: Timestamp) {
        if self.rate.overriding.expire(until) {
            self.carry_tokens(self.running_pace(rate), until);
        }
    }

    /// `None` lifts the override. One caller at a time, as for [`configure`](Self::configure).
    pub(super) fn set_override(&self, rate: Option<(f64, Nanos)>, now: Timestamp) {
        let before = self.running_pace(self.in_force(now));
        match rate {
            Some((rate, lasting)) => self.rate.overriding.set(rate.min(MAX_RATE), now + lasting),
            None => self.rate.overriding.clear(),
        }
        self.carry_tokens(before, now);
    }

    /// One caller at a time.
    pub(super) fn configure(&self, settings: &Settings, defaults: &Defaults, now: Timestamp) {
        let before = self.running_pace(self.in_force(now));
        self.rate.bounds.set(settings, defaults);
        self.rate.word.change(|rate| self.rate.bounds.clamp(rate));
        self.carry_tokens(before, now);
    }

    fn running_pace(&self, rate: f64) -> Option<Pace> {
        (rate > 0.0).then(|| self.pace(rate))
    }

    /// Carries the tokens from the pace that held until `now` to the one in force. A pause leaves none.
    fn carry_tokens(&self, from: Option<Pace>, now: Timestamp) {
        match from.zip(self.running_pace(self.in_force(now))) {
            Some((from, to)) => self.buckets.main.convert(now, from, to),
            None => self.buckets.main.empty(now),
        }
    }
}
