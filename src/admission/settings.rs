//! What a user has set for a class: as given, and as the request path reads it.

use super::gate::Defaults;
use crate::sync::{AtomicF64, AtomicU8, AtomicU32, Relaxed};
use crate::{Class, Error, Priority};

/// Tokens a second that a class keeps however long congestion lasts, unless it sets a floor.
const DEFAULT_FLOOR: f64 = 0.1;

/// One token in 12 days. A bucket must be able to hold the time that several take.
pub(super) const MIN_RATE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Coefficients {
    pub(crate) increase: f64,
    pub(crate) decrease: f64,
}

impl Coefficients {
    /// By priority. The figures are from Zalando's account of its event pipeline, 2024.
    pub(crate) const TABLE: [Self; 3] = [
        Self { increase: 15.0, decrease: 0.8 },
        Self { increase: 10.0, decrease: 0.6 },
        Self { increase: 5.0, decrease: 0.4 },
    ];

    pub(crate) fn validate(self) -> Result<(), Error> {
        Error::unless_positive("increase", self.increase)?;
        let shrinks = self.decrease > 0.0 && self.decrease < 1.0;
        Error::unless(shrinks, "decrease", self.decrease, "above 0 and below 1")
    }
}

pub(super) fn is_valid_rate(rate: f64) -> bool {
    rate.is_finite() && rate >= MIN_RATE
}

pub(crate) fn validate_rate(setting: &'static str, rate: f64) -> Result<(), Error> {
    let accepted = format_args!("a finite number of tokens a second, {MIN_RATE} or more");
    Error::unless(is_valid_rate(rate), setting, rate, accepted)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) priority: Priority,
    pub(crate) min_rate: Option<f64>,
    pub(crate) max_rate: Option<f64>,
    pub(crate) burst: Option<u32>,
    pub(crate) coefficients: Option<Coefficients>,
    pub(crate) leases: bool,
}

impl Settings {
    pub(crate) fn new(priority: Priority) -> Self {
        Self { priority, min_rate: None, max_rate: None, burst: None, coefficients: None, leases: true }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.min_rate.map_or(Ok(()), |rate| validate_rate("min_rate", rate))?;
        self.max_rate.map_or(Ok(()), |rate| validate_rate("max_rate", rate))?;
        if let (Some(floor), Some(ceiling)) = (self.min_rate, self.max_rate) {
            Error::unless(floor <= ceiling, "min_rate", floor, format_args!("at most max_rate, {ceiling}"))?;
        }
        Error::unless(self.burst != Some(0), "burst", 0, "1 or more")?;
        self.coefficients.map_or(Ok(()), Coefficients::validate)
    }

    pub(crate) fn ceiling(&self) -> f64 {
        self.max_rate.map_or(Class::MAX_RATE, |ceiling| ceiling.min(Class::MAX_RATE))
    }

    pub(crate) fn floor(&self) -> f64 {
        self.min_rate.unwrap_or(DEFAULT_FLOOR).min(self.ceiling())
    }
}

/// A reader may see half of a change. Each half is valid alone, and the ceiling wins over the floor.
#[derive(Debug)]
pub(crate) struct LiveSettings {
    pub(super) floor: AtomicF64,
    pub(super) ceiling: AtomicF64,
    pub(super) increase: AtomicF64,
    pub(super) decrease: AtomicF64,
    /// The floor if the user set it, as only that one is kept against the guard. Otherwise zero.
    pub(super) promised_rate: AtomicF64,
    /// Zero when the burst follows the rate.
    burst: AtomicU32,
    priority: AtomicU8,
}

impl LiveSettings {
    pub(super) fn new(settings: &Settings, defaults: &Defaults) -> Self {
        let live = Self {
            floor: AtomicF64::new(0.0),
            ceiling: AtomicF64::new(0.0),
            increase: AtomicF64::new(0.0),
            decrease: AtomicF64::new(0.0),
            promised_rate: AtomicF64::new(0.0),
            burst: AtomicU32::new(0),
            priority: AtomicU8::new(0),
        };
        live.set(settings, defaults);
        live
    }

    pub(super) fn set(&self, settings: &Settings, defaults: &Defaults) {
        let coefficients = settings.coefficients.unwrap_or(defaults.coefficients[settings.priority.index()]);
        self.floor.set(settings.floor());
        self.ceiling.set(settings.ceiling());
        self.increase.set(coefficients.increase);
        self.decrease.set(coefficients.decrease);
        self.promised_rate.set(settings.min_rate.map_or(0.0, |_| settings.floor()));
        self.burst.store(settings.burst.unwrap_or(0), Relaxed);
        self.priority.store(settings.priority as u8, Relaxed);
    }

    #[inline]
    pub(crate) fn priority(&self) -> Priority {
        match self.priority.load(Relaxed) {
            0 => Priority::Critical,
            1 => Priority::Normal,
            _ => Priority::Bulk,
        }
    }

    #[inline]
    pub(super) fn burst(&self) -> Option<u32> {
        Some(self.burst.load(Relaxed)).filter(|&burst| burst > 0)
    }

    /// Holds a rate within the floor and the ceiling. One that the rate word's rounding left a hair
    /// inside a bound becomes the bound, so that users read back what they set.
    #[inline]
    pub(super) fn bound(&self, rate: f64) -> f64 {
        const HAIR: f64 = 1e-10;
        let (floor, ceiling) = (self.floor.get(), self.ceiling.get());
        let rate = if rate > floor * (1.0 + HAIR) { rate } else { floor };
        if rate < ceiling * (1.0 - HAIR) { rate } else { ceiling }
    }

    /// Whether the floor has met the ceiling, which makes the class a plain rate limiter.
    #[inline]
    pub(super) fn is_fixed(&self) -> bool {
        self.promised_rate.get() >= self.ceiling.get()
    }
}
