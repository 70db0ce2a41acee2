//! The three kinds of time inside the engine. Each is one word, and all arithmetic saturates.

use std::ops::Add;
use std::time::Duration;

use crate::sync::Bits;

pub(crate) const NANOS_PER_SECOND: f64 = 1e9;

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Nanos(u64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const FOREVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) const fn new(nanos: u64) -> Self {
        Self(nanos)
    }

    pub(crate) const fn from_micros(micros: u64) -> Self {
        Self(micros * 1_000)
    }

    pub(crate) const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    pub(crate) const fn from_secs(seconds: u64) -> Self {
        Self(seconds * 1_000_000_000)
    }

    pub(crate) fn from_secs_f64(seconds: f64) -> Self {
        Self((seconds * NANOS_PER_SECOND).round() as u64)
    }

    #[inline]
    pub(crate) const fn get(self) -> u64 {
        self.0
    }

    pub(crate) const fn as_micros(self) -> u64 {
        self.0 / 1_000
    }

    pub(crate) const fn as_secs_f64(self) -> f64 {
        self.0 as f64 / NANOS_PER_SECOND
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        u64::try_from(duration.as_nanos()).map_or(Self::FOREVER, Self)
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

/// Saturates where `Duration::from_secs_f64` would panic.
pub(crate) fn duration(seconds: f64) -> Duration {
    Nanos::from_secs_f64(seconds).into()
}

/// What a clock showed. It may step back, so it serves only to time work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reading(u64);

impl Reading {
    #[inline]
    pub(crate) const fn new(nanos: u64) -> Self {
        Self(nanos)
    }

    /// `None` if the clock has stepped back since `earlier`.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Option<Nanos> {
        self.0.checked_sub(earlier.0).map(Nanos)
    }

    /// The moment of this reading, on a clock that has stepped back by `lost` in all.
    #[inline]
    pub(crate) fn to_timestamp(self, lost: Nanos) -> Timestamp {
        Timestamp(self.0) + lost
    }
}

/// A moment on the engine's own timeline, which carries on after a clock steps back. Tokens and deadlines
/// go by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(u64);

impl Timestamp {
    pub(crate) const ORIGIN: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// Zero if `earlier` is not earlier.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }

    /// The wait from `now`, which is forever for [`NEVER`](Self::NEVER).
    pub(crate) fn wait_from(self, now: Self) -> Nanos {
        if self == Self::NEVER { Nanos::FOREVER } else { self.since(now) }
    }

    /// The inverse of [`Reading::to_timestamp`].
    pub(crate) fn to_reading(self, lost: Nanos) -> Reading {
        Reading(self.0.saturating_sub(lost.0))
    }
}

macro_rules! one_word_of_nanoseconds {
    ($($kind:ident),*) => {$(
        impl Add<Nanos> for $kind {
            type Output = Self;

            #[inline]
            fn add(self, length: Nanos) -> Self {
                Self(self.0.saturating_add(length.0))
            }
        }

        impl Bits for $kind {
            #[inline]
            fn to_bits(self) -> u64 {
                self.0
            }

            #[inline]
            fn from_bits(bits: u64) -> Self {
                Self(bits)
            }
        }
    )*};
}

one_word_of_nanoseconds!(Nanos, Reading, Timestamp);

#[cfg(feature = "serde")]
pub(crate) fn seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

#[cfg(feature = "serde")]
pub(crate) fn some_seconds<S: serde::Serializer>(
    duration: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&duration.map(|duration| duration.as_secs_f64()), serializer)
}
