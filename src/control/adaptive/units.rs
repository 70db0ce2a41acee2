//! The law's units. Counts of requests and ratios are plain numbers.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

macro_rules! unit {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
        pub(super) struct $name(pub(super) f64);

        #[allow(dead_code, reason = "not every unit needs every method")]
        impl $name {
            pub(super) const ZERO: Self = Self(0.0);
            pub(super) fn min(self, other: Self) -> Self { Self(self.0.min(other.0)) }
            pub(super) fn max(self, other: Self) -> Self { Self(self.0.max(other.0)) }
            /// One step of a moving average.
            pub(super) fn follow(&mut self, value: Self, gain: f64) { self.0 += gain * (value.0 - self.0) }
        }
        impl Add for $name { type Output = Self; fn add(self, other: Self) -> Self { Self(self.0 + other.0) } }
        impl Sub for $name { type Output = Self; fn sub(self, other: Self) -> Self { Self(self.0 - other.0) } }
        impl AddAssign for $name { fn add_assign(&mut self, other: Self) { self.0 += other.0 } }
        impl Mul<f64> for $name { type Output = Self; fn mul(self, times: f64) -> Self { Self(self.0 * times) } }
        impl Div for $name { type Output = f64; fn div(self, other: Self) -> f64 { ratio(self.0, other.0) } }
    )*};
}

unit! {
    Seconds;
    /// Requests a second.
    PerSecond;
    /// Requests at once.
    InFlight;
    /// Requests a second, each weighted by its class's baseline. It makes cheap and costly work comparable.
    WorkRate;
}

/// Little's law.
impl Mul<Seconds> for PerSecond {
    type Output = InFlight;

    fn mul(self, latency: Seconds) -> InFlight {
        InFlight(self.0 * latency.0)
    }
}

/// A quotient that stays finite when nothing was measured.
pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    part / whole.max(1e-12)
}

/// The gain of a moving average that takes in `new` and remembers `memory` of the same.
pub(super) fn gain(new: f64, memory: f64) -> f64 {
    ratio(new, new + memory)
}
