//! How much of the room a key may use on arrival.
//!
//! A heavy key must leave some room free, and a light key may use it all. So whichever key has had less
//! lately wins the next free token or place, and that evens out the keys that want more than their share.

/// The heaviest key may draw on this share of the burst, which rides out gaps in its own arrivals.
const HEAVY_BURST_SHARE: f32 = 1.0 / 3.0;

/// A burst that the user has not set holds this many requests at least, or there would be none to leave.
const SHARED_BURST: u32 = 6;

/// The heaviest key leaves this share of a concurrency limit free.
const FREE_PLACES_SHARE: f32 = 1.0 / 3.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    /// From 0 for a light key to 1 for the heaviest, by the tokens that it has had lately.
    weight: f32,
    /// The places that it holds. It must leave as many free, up to the share above.
    places: u32,
    has_rival: bool,
}

impl Standing {
    /// For a request with no key, or whose key has no rival: the limits as they are.
    pub(crate) const NEUTRAL: Self = Self { weight: 0.0, places: 0, has_rival: false };

    #[inline]
    pub(super) fn new(weight: f32, places: u32) -> Self {
        Self { weight, places, has_rival: true }
    }

    /// Whether its refusals are for fairness.
    #[inline]
    pub(crate) fn is_heavy(self) -> bool {
        self.weight >= 0.5
    }

    /// Whether some other key has had far more.
    pub(crate) fn is_light(self) -> bool {
        self.has_rival && self.weight == 0.0
    }

    /// The least burst that keys can share, for requests of this cost.
    #[inline]
    pub(crate) fn least_burst(self, cost: u32) -> u32 {
        if self.has_rival { cost.saturating_mul(SHARED_BURST) } else { 0 }
    }

    /// The tokens that a request of this cost must leave in the bucket.
    #[inline]
    pub(crate) fn tokens_to_leave(self, burst: u32, cost: u32) -> u32 {
        let usable = (burst as f32 * HEAVY_BURST_SHARE).max(cost as f32);
        (self.weight * (burst as f32 - usable)) as u32
    }

    /// A concurrency limit, as it is for this key.
    #[inline(always)]
    pub(crate) fn under(self, limit: i64) -> i64 {
        if !self.has_rival {
            return limit;
        }
        let most = (FREE_PLACES_SHARE * limit as f32).round();
        limit - (self.weight * most).max(self.places as f32).min(most).round() as i64
    }
}
