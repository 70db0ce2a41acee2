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

/// A key that waits and holds this many places leaves one free, or a quick key would wait for slow work to end.
const MANY_PLACES: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    /// From 0 for a light key to 1 for the heaviest, by the tokens that it has had lately.
    weight: f32,
    /// The places that it holds. It must leave as many free, up to the share above.
    places: u32,
    /// The most that any key has lately held.
    most_places: f32,
    has_rival: bool,
    /// Whether it is light, and the flood is some heavy key's. Then it may overdraw the law's limit.
    pub(crate) is_bystander: bool,
}

impl Standing {
    /// For a request with no key, or whose key has no rival: the limits as they are.
    pub(crate) const NEUTRAL: Self =
        Self { weight: 0.0, places: 0, most_places: 0.0, has_rival: false, is_bystander: false };

    pub(super) fn new(weight: f32, places: u32, most_places: f32, has_hog: bool) -> Self {
        Self { weight, places, most_places, has_rival: true, is_bystander: has_hog && weight == 0.0 }
    }

    /// The standing of a request that can wait. It has its turn in the queue, and so need leave little free.
    pub(crate) fn when_waiting(self) -> Self {
        Self { places: (self.places >= MANY_PLACES).into(), ..Self::NEUTRAL }
    }

    /// Whether its refusals are for fairness.
    pub(crate) fn is_heavy(self) -> bool {
        self.weight >= 0.5
    }

    /// Whether some other key has had far more.
    pub(crate) fn is_light(self) -> bool {
        self.has_rival && self.weight == 0.0
    }

    /// The least burst that keys can share, for requests of this cost.
    pub(crate) fn least_burst(self, cost: u32) -> u32 {
        if self.has_rival { cost.saturating_mul(SHARED_BURST) } else { 0 }
    }

    /// The tokens that a request of this cost must leave in the bucket.
    pub(crate) fn tokens_to_leave(self, burst: u32, cost: u32) -> u32 {
        let usable = (burst as f32 * HEAVY_BURST_SHARE).max(cost as f32);
        (self.weight * (burst as f32 - usable)) as u32
    }

    /// A concurrency limit, as it is for this key.
    #[inline(always)]
    pub(crate) fn under(self, limit: i64) -> i64 {
        if !self.has_rival && self.places == 0 {
            return limit;
        }
        let most = (FREE_PLACES_SHARE * limit as f32).round();
        // Beside a key that holds that much, another's tokens say nothing of who fills the places.
        let weight = if self.places == 0 && self.most_places >= most { 0.0 } else { self.weight };
        limit - (weight * most).max(self.places as f32).min(most).round() as i64
    }
}
