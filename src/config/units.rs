//! Durations and rates, which always carry their unit.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::ConfigError;
use super::spelling::Quoted;

const SECOND: u64 = 1_000_000_000;

/// Each unit's length in nanoseconds and its spellings, the usual one first. Longest unit first.
const UNITS: [(u64, &[&str]); 7] = [
    (86_400 * SECOND, &["d", "day", "days"]),
    (3_600 * SECOND, &["h", "hr", "hour", "hours"]),
    (60 * SECOND, &["min", "m", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "millisecond", "milliseconds"]),
    (1_000, &["us", "\u{b5}s", "\u{3bc}s", "microsecond", "microseconds"]),
    (1, &["ns", "nanosecond", "nanoseconds"]),
];

/// A hundred years: adding it to a time cannot overflow.
const MAX_INTERVAL_NANOS: f64 = 36_525.0 * 86_400.0 * SECOND as f64;

const AN_INTERVAL: &str = "a duration with a unit (ns, us, ms, s, min, h or d), such as \"250ms\"";
const A_RATE: &str = "a rate with a unit, such as \"500/s\", \"30/min\" or \"5/100ms\"";

/// A duration written with its unit: `"250ms"`, `"1.5s"`, `"1h 30min"`. From zero to a hundred years.
///
/// # Examples
/// ```
/// let interval: tidegate::config::Interval = "250ms".parse()?;
/// assert_eq!(interval.get().as_millis(), 250);
/// # Ok::<(), tidegate::config::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Interval(Duration);

impl Interval {
    /// The duration.
    pub fn get(&self) -> Duration {
        self.0
    }
}

impl From<Interval> for Duration {
    fn from(interval: Interval) -> Self {
        interval.0
    }
}

impl FromStr for Interval {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match nanoseconds(text) {
            Some(nanos) if nanos <= MAX_INTERVAL_NANOS => {
                Ok(Self(Duration::from_nanos(nanos.round() as u64)))
            }
            Some(_) => Err(ConfigError::new(format!("{} is over the limit of 100 years", Quoted(text)))),
            None => Err(refusal(text, AN_INTERVAL)),
        }
    }
}

/// In the longest unit that needs no fraction.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        match UNITS.iter().find(|(length, _)| nanos > 0 && nanos.is_multiple_of(u128::from(*length))) {
            Some((length, names)) => write!(f, "{}{}", nanos / u128::from(*length), names[0]),
            None => f.write_str("0s"),
        }
    }
}

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer, AN_INTERVAL)
    }
}

/// A rate written with its unit: `"500/s"`, `"30/min"`, `"5/100ms"`. Finite, and zero or more.
///
/// # Examples
/// ```
/// let rate: tidegate::config::Rate = "30/min".parse()?;
/// assert_eq!(rate.per_second(), 0.5);
/// # Ok::<(), tidegate::config::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rate(f64);

impl Rate {
    /// The rate, per second.
    pub fn per_second(&self) -> f64 {
        self.0
    }
}

impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let per_second = || {
            let (count, period) = text.split_once('/')?;
            let period = unit(period.trim()).or_else(|| nanoseconds(period))?;
            Some(number(count.trim())? / (period / SECOND as f64)).filter(|rate| rate.is_finite())
        };
        per_second().map(Self).ok_or_else(|| refusal(text, A_RATE))
    }
}

/// Per second, whatever unit it was written in.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/s", self.0)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer, A_RATE)
    }
}

fn refusal(text: &str, expected: &str) -> ConfigError {
    let hint = if text.contains(',') {
        "; write numbers without a comma, as in 1000 or 1.5"
    } else if text.trim_start().starts_with('-') {
        "; it cannot be negative"
    } else {
        ""
    };
    ConfigError::new(format!("{} is not {expected}{hint}", Quoted(text)))
}

/// The sum of one or more numbers, each followed by its unit.
fn nanoseconds(text: &str) -> Option<f64> {
    let mut rest = text.trim();
    let mut total = 0.0;
    loop {
        // No unit starts with `e`, so it can only be an exponent.
        let (amount, tail) = rest.split_at(rest.find(|c: char| c.is_alphabetic() && !"eE".contains(c))?);
        let (name, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        total += number(amount.trim())? * unit(name)?;
        rest = tail;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

fn unit(name: &str) -> Option<f64> {
    let (length, _) = UNITS.iter().find(|(_, names)| names.iter().any(|n| n.eq_ignore_ascii_case(name)))?;
    Some(*length as f64)
}

/// The first character rules out a sign, `inf` and `NaN`.
fn number(text: &str) -> Option<f64> {
    text.starts_with(|c: char| c.is_ascii_digit() || c == '.').then(|| text.replace('_', "").parse().ok())?
}

/// Deserializes a string through `FromStr`; any other type is refused with `expected`.
pub(super) fn from_text<'de, D, T>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    struct Text<T>(&'static str, PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Text(expected, PhantomData))
}
