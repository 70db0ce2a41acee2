//! A token bucket as a textbook has it: a number that grows with time, up to the burst.

/// The real bucket keeps time in sixteenths of a nanosecond, and a step rounds it a few times.
const ROUNDING_SECONDS: f64 = 4.0 / 16e9;

/// The rounding of the rate and of this model's own sums, as a share of the burst.
const ROUNDING_SHARE: f64 = 1e-9;

/// The real bucket holds from `least` to `most` tokens. The two differ by rounding.
#[derive(Debug)]
pub(super) struct Model {
    least: f64,
    most: f64,
    rate: f64,
    burst: f64,
    /// The overriding rate, and the nanoseconds that it has left.
    pinned: Option<(f64, u64)>,
    /// How early a retry hint may be, in nanoseconds: a refusal is remembered by the clock that saw it.
    skew: u64,
}

impl Model {
    pub(super) fn full(rate: f64, burst: u32) -> Self {
        let burst = f64::from(burst);
        Self { least: burst, most: burst, rate, burst, pinned: None, skew: 0 }
    }

    pub(super) fn rate(&self) -> f64 {
        self.pinned.map_or(self.rate, |(rate, _)| rate)
    }

    pub(super) fn add(&mut self, tokens: f64) {
        let rounding = self.rate() * ROUNDING_SECONDS + self.burst * ROUNDING_SHARE;
        self.least = (self.least + tokens).min(self.burst) - rounding;
        self.most = (self.most + tokens).min(self.burst) + rounding;
    }

    pub(super) fn advance(&mut self, nanos: u64) {
        let step = self.pinned.map_or(nanos, |(_, left)| left.min(nanos));
        self.add(self.rate() * step as f64 / 1e9);
        if let Some((rate, left)) = self.pinned {
            self.pinned = Some((rate, left - step));
            if left == step {
                self.pin(None);
                self.advance(nanos - step);
            }
        }
    }

    pub(super) fn set(&mut self, rate: f64, burst: u32) {
        self.add(0.0);
        (self.rate, self.burst) = (rate, burst.into());
        self.add(0.0);
    }

    /// A pause empties the bucket.
    pub(super) fn pin(&mut self, pinned: Option<(f64, u64)>) {
        self.add(0.0);
        self.pinned = pinned;
        if self.rate() == 0.0 {
            (self.least, self.most) = (0.0, 0.0);
        }
        self.add(0.0);
    }

    fn can_ever_pay(&self, cost: u32) -> bool {
        self.rate() > 0.0 && f64::from(cost) <= self.burst
    }

    /// The tokens that a caller is sure to get.
    pub(super) fn certain(&self) -> f64 {
        self.least
    }

    #[track_caller]
    pub(super) fn take(&mut self, tokens: u32) {
        self.assert_holds(tokens);
        self.add(-f64::from(tokens));
    }

    /// A clock that stepped back may see the tokens taken before the bucket filled up again.
    #[track_caller]
    pub(super) fn take_in_the_past(&mut self, tokens: u32) {
        self.assert_holds(tokens);
        self.least -= f64::from(tokens);
        self.add(0.0);
    }

    pub(super) fn refuse_in_the_past(&mut self, behind: u64) {
        self.skew = self.skew.max(behind);
    }

    #[track_caller]
    fn assert_holds(&mut self, tokens: u32) {
        self.add(0.0);
        assert!(self.can_ever_pay(tokens) && f64::from(tokens) <= self.most, "gave {tokens} of {self:?}");
    }

    /// `wait` is the retry hint, in nanoseconds.
    #[track_caller]
    pub(super) fn refuse(&mut self, cost: u32, wait: u64) {
        self.add(0.0);
        if self.can_ever_pay(cost) {
            let (cost, accrued) = (f64::from(cost), |nanos: u64| self.rate() * nanos as f64 / 1e9);
            assert!(self.certain() < cost, "refused {cost} of {self:?}");
            assert!(self.certain() + accrued(wait - 1) <= cost, "{wait} ns is late for {cost} of {self:?}");
            assert!(
                self.most + accrued(wait + self.skew) >= cost,
                "{wait} ns is early for {cost} of {self:?}"
            );
        }
    }
}
