//! What a user has set for a class, and what is accepted.

use crate::{Error, Priority};

/// Tokens a second that a class keeps however long congestion lasts, unless it sets a floor.
const DEFAULT_FLOOR: f64 = 0.1;

/// One token in 12 days. A bucket must be able to hold the time that several take.
pub(super) const MIN_RATE: f64 = 1e-6;

/// More tokens a second than any process can ask for, so it stands for no limit.
pub(crate) const MAX_RATE: f64 = 1e10;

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

/// What the law gives a class that sets nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Defaults {
    pub(crate) coefficients: [Coefficients; 3],
    pub(crate) initial_rate: f64,
}

/// Users see infinity for the rate that stands for no limit.
pub(super) fn as_reported(rate: f64) -> f64 {
    if rate < MAX_RATE { rate } else { f64::INFINITY }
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
    pub(crate) max_in_flight: Option<u32>,
    pub(crate) coefficients: Option<Coefficients>,
    pub(crate) leases: bool,
}

impl Settings {
    pub(crate) fn new(priority: Priority) -> Self {
        let (min_rate, max_rate, burst, max_in_flight, coefficients) = Default::default();
        Self { priority, min_rate, max_rate, burst, max_in_flight, coefficients, leases: true }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.min_rate.map_or(Ok(()), |rate| validate_rate("min_rate", rate))?;
        self.max_rate.map_or(Ok(()), |rate| validate_rate("max_rate", rate))?;
        if let (Some(floor), Some(ceiling)) = (self.min_rate, self.max_rate) {
            Error::unless(floor <= ceiling, "min_rate", floor, format_args!("at most max_rate, {ceiling}"))?;
        }
        Error::unless(self.burst != Some(0), "burst", 0, "1 or more")?;
        Error::unless(self.max_in_flight != Some(0), "max_in_flight", 0, "1 or more")?;
        self.coefficients.map_or(Ok(()), Coefficients::validate)
    }

    pub(crate) fn ceiling(&self) -> f64 {
        self.max_rate.map_or(MAX_RATE, |ceiling| ceiling.min(MAX_RATE))
    }

    pub(crate) fn floor(&self) -> f64 {
        self.min_rate.unwrap_or(DEFAULT_FLOOR).min(self.ceiling())
    }
}
