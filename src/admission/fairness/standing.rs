//! How much of a class's room one key may use.
//!
//! The heaviest key must leave some room free, and a light key may use it all. So whichever key has had less
//! lately wins the next free token or place, and that evens out the keys that want more than their share.

/// The heaviest key may draw on this share of the burst, which rides out gaps in its own arrivals.
const HEAVY_BURST_SHARE: f64 = 1.0 / 3.0;

/// The heaviest key leaves this share of a concurrency limit free, where light keys cannot be given more.
const FREE_PLACES_SHARE: f32 = 1.0 / 3.0;

/// Light keys that fill most of a resource still come in chance bursts of about this many.
const LIGHT_BURST: i64 = 12;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    /// From 0 for a light key to 1 for the heaviest.
    weight: f32,
    /// Whether light keys may pass the law's limit, so that heavy ones still keep the resource busy.
    lifts: bool,
}

impl Standing {
    /// For a request with no key, or whose key has no rival: the limits as they are.
    pub(crate) const NEUTRAL: Self = Self { weight: 0.0, lifts: false };

    #[inline]
    pub(super) fn new(weight: f32, lifts: bool) -> Self {
        Self { weight, lifts }
    }

    pub(crate) const HEAVIEST: Self = Self { weight: 1.0, lifts: false };

    #[inline]
    pub(crate) fn weight(self) -> f32 {
        self.weight
    }

    /// Whether its refusals are for fairness.
    #[inline]
    pub(crate) fn is_heavy(self) -> bool {
        self.weight >= 0.5
    }

    /// The tokens that a request of this cost must leave in the bucket.
    #[inline]
    pub(crate) fn tokens_to_leave(self, burst: u32, cost: u32) -> u32 {
        let usable = (f64::from(burst) * HEAVY_BURST_SHARE).max(f64::from(cost) + 1.0);
        (f64::from(self.weight) * (f64::from(burst) - usable)) as u32
    }

    /// A limit that nobody may pass, as it is for this key.
    #[inline]
    pub(crate) fn under(self, limit: i64) -> i64 {
        limit - (self.weight * FREE_PLACES_SHARE * limit.min(u32::MAX.into()) as f32) as i64
    }

    /// One of the law's limits, as it is for this key. Light keys at most double it, and add `most` at most.
    #[inline(always)]
    pub(crate) fn around(self, limit: i64, most: impl FnOnce() -> i64) -> i64 {
        if !self.lifts {
            return if self.weight == 0.0 { limit } else { self.under(limit) };
        }
        let lift = (limit / 2).max(LIGHT_BURST).min(limit).min(most()).clamp(0, u32::MAX.into());
        limit + ((1.0 - self.weight) * lift as f32) as i64
    }
}
