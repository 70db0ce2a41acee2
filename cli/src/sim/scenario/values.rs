//! The values of a scenario file. Each checks its own range as it is read, so that an error has a line.

use std::fmt;
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tidegate::config::{Interval, Rate};

/// Simulated time, and lengths of it.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;
/// The longest time in a scenario. Sums of a few thousand of these still fit in `Nanos`.
pub const WEEK: Nanos = 7 * 24 * 3600 * SECOND;
/// Requests a second. A week into a run, an `f64` of seconds still tells such arrivals apart.
const MAX_RATE: f64 = 1e7;

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

pub fn millis(time: Nanos) -> f64 {
    time as f64 / MILLISECOND as f64
}

/// Saturates at both ends.
pub fn nanos(seconds: f64) -> Nanos {
    (seconds * SECOND as f64) as Nanos
}

/// To three decimals: the rest is noise.
pub fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

pub fn serialize_rounded<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(rounded).serialize(serializer)
}

/// A time above zero, from the command line.
pub fn parse_length(text: &str) -> Result<Nanos, String> {
    let interval = text.parse::<Interval>().map_err(|error| error.to_string())?;
    Ok(Length::try_from(Time::try_from(interval)?)?.0)
}

/// A time from zero to a week.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Interval")]
pub struct Time(pub Nanos);

impl TryFrom<Interval> for Time {
    type Error = String;

    fn try_from(interval: Interval) -> Result<Self, String> {
        match Nanos::try_from(interval.get().as_nanos()) {
            Ok(time) if time <= WEEK => Ok(Self(time)),
            _ => Err(format!("{interval} is too long: a time in a scenario is at most 7d")),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => formatter.write_str("0s"),
            time => write!(formatter, "{:?}", Duration::from_nanos(time)),
        }
    }
}

/// A time above zero.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Time")]
pub struct Length(pub Nanos);

impl Default for Length {
    fn default() -> Self {
        Self(1)
    }
}

impl TryFrom<Time> for Length {
    type Error = &'static str;

    fn try_from(time: Time) -> Result<Self, Self::Error> {
        if time.0 == 0 { Err("this time must be above zero") } else { Ok(Self(time.0)) }
    }
}

/// Requests a second, from zero.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Rate")]
pub struct Demand(pub f64);

impl TryFrom<Rate> for Demand {
    type Error = String;

    fn try_from(rate: Rate) -> Result<Self, String> {
        match rate.per_second() {
            rate if rate <= MAX_RATE => Ok(Self(rate)),
            rate => Err(format!("{rate:e}/s is too high: a rate in a scenario is at most {MAX_RATE}/s")),
        }
    }
}

/// A share from "0%" to "100%". The sign is required, since a bare 0.5 could be either of two shares.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Percent(pub f64);

impl TryFrom<toml::Value> for Percent {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let number = value.as_str().and_then(|text| text.trim().strip_suffix('%')?.trim_end().parse().ok());
        match number {
            Some(percent) if (0.0..=100.0).contains(&percent) => Ok(Self(percent)),
            _ => Err(format!("{value} is not a share: write one from \"0%\" to \"100%\", with the quotes")),
        }
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Count<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> Default for Count<MIN, MAX> {
    fn default() -> Self {
        Self(MIN)
    }
}

impl<const MIN: usize, const MAX: usize> TryFrom<toml::Value> for Count<MIN, MAX> {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_integer().map(usize::try_from) {
            Some(Ok(count)) if (MIN..=MAX).contains(&count) => Ok(Self(count)),
            _ => Err(format!("{value} is not a whole number from {MIN} to {MAX}")),
        }
    }
}

/// A number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Number<const MIN: u32, const MAX: u32>(pub f64);

impl<const MIN: u32, const MAX: u32> TryFrom<toml::Value> for Number<MIN, MAX> {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match as_number(&value) {
            Some(number) if (f64::from(MIN)..=f64::from(MAX)).contains(&number) => Ok(Self(number)),
            _ => Err(format!("{value} is not a number from {MIN} to {MAX}")),
        }
    }
}

/// A finite number above zero.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Positive(pub f64);

impl TryFrom<toml::Value> for Positive {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match as_number(&value) {
            Some(number) if number > 0.0 && number.is_finite() => Ok(Self(number)),
            _ => Err(format!("{value} is not a finite number above zero")),
        }
    }
}

/// Reads a keyword as the config file does: `"LIFO"` is `"lifo"`.
pub fn in_any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}

fn as_number(value: &toml::Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|integer| integer as f64))
}
