//! From a cell to a time or a duration, in seconds.

use std::str::FromStr;

use regex::regex;
use serde::{Deserialize, Deserializer, de};

use super::calendar::{self, DAY, HOUR, Shape};
use super::notation::Notation;

/// Spreadsheets count days from the end of 1899.
const SPREADSHEET_DAY_OF_1970: f64 = 25_569.0;
/// A number of seconds from here on (1973) is a Unix time rather than an offset.
pub const FIRST_UNIX_TIME: f64 = 1e8;
/// Beyond the year 9999 in either direction a value is no time, and differences could overflow.
const MAX_SECONDS: f64 = 2.6e11;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
}

impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::named(&word.trim().to_lowercase()).ok_or("expected the unit ns, us, ms, s, min, h or days")
    }
}

impl<'de> Deserialize<'de> for Unit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Unit {
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "ns" | "nano" | "nanos" | "nanoseconds" => Self::Nanoseconds,
            "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => Self::Microseconds,
            "ms" | "msec" | "millis" | "milliseconds" => Self::Milliseconds,
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Seconds,
            "min" | "mins" | "minute" | "minutes" => Self::Minutes,
            "h" | "hour" | "hours" => Self::Hours,
            "days" => Self::Days,
            _ => return None,
        })
    }

    /// Unix times from 1973 to 5138 have sizes that differ from one unit to the next.
    fn of_size(value: f64) -> Self {
        match value.abs() {
            1e17.. => Self::Nanoseconds,
            1e14.. => Self::Microseconds,
            1e11.. => Self::Milliseconds,
            _ => Self::Seconds,
        }
    }

    pub fn to_seconds(self, value: f64) -> f64 {
        match self {
            Self::Nanoseconds => value / 1e9,
            Self::Microseconds => value / 1e6,
            Self::Milliseconds => value / 1e3,
            Self::Seconds => value,
            Self::Minutes => value * 60.0,
            Self::Hours => value * HOUR,
            Self::Days if value >= SPREADSHEET_DAY_OF_1970 => (value - SPREADSHEET_DAY_OF_1970) * DAY,
            Self::Days => value * DAY,
        }
    }
}

/// A length of time, such as `0.025` or `25ms`, and its unit if it has one.
pub fn read_length(text: &str, notation: &mut Notation) -> Option<(f64, Option<Unit>)> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = Unit::named(&text[digits.len()..]);
    let is_number = (unit.is_some() || digits.len() == text.len()) && !text.contains(':');
    Some((is_number.then(|| notation.number(digits.trim_end()))??, unit))
}

/// `usual` is the unit of a plain number.
pub fn read_duration(text: &str, usual: Option<Unit>, notation: &mut Notation) -> Option<f64> {
    let (number, unit) = read_length(text, notation)?;
    Some(unit.or(usual)?.to_seconds(number))
}

/// A date and time that has one reading only.
pub fn read_instant(text: &str) -> Option<f64> {
    let mut day_first = Default::default();
    let (shape, seconds) = calendar::read(text, &mut day_first).ok()?;
    (shape == Shape::Instant && !day_first.is_open()).then_some(seconds)
}

/// What kind of time the cell could be, if any.
pub fn shape(text: &str) -> Option<Shape> {
    match read_length(text, &mut Notation::default()) {
        Some((FIRST_UNIX_TIME.., _)) => Some(Shape::Instant),
        Some(_) => Some(Shape::Number),
        None => Some(calendar::read(text, &mut Default::default()).ok()?.0),
    }
}

/// Reads a file's times, and refuses one that cannot be on the same scale as the one before it.
#[derive(Clone, Copy, Default)]
pub struct Timeline {
    pub named_unit: Option<Unit>,
    pub inferred_unit: Option<Unit>,
    pub previous: Option<f64>,
}

impl Timeline {
    pub fn read(&mut self, text: &str, notation: &mut Notation) -> Result<f64, &'static str> {
        // As milliseconds, 20240201093000 would be in the year 2611.
        let is_compact = self.named_unit.is_none() && regex!(r"^20[0-9]{2}[01][0-9]{9}(\.|$)").is_match(text);
        let (shape, seconds) = match read_length(text, notation).filter(|_| !is_compact) {
            Some((number, unit)) => (Shape::Number, self.unit_of(number, unit)?.to_seconds(number)),
            None => calendar::read(text, &mut notation.day_first)?,
        };
        let previous = self.previous.replace(seconds).unwrap_or(seconds);
        let step = (seconds - previous).abs();
        Err(match shape {
            _ if seconds.abs() > MAX_SECONDS => "it is beyond the year 9999",
            // Six digits, as in `1.70016E+12`, leave a Unix time hours off.
            Shape::Number if seconds >= FIRST_UNIX_TIME && regex!(r"^.{1,7}E\+").is_match(text) => {
                "a spreadsheet has rounded it. Export the column as whole numbers or text"
            }
            // Some programs write midnight as a bare date. At any other hour, that is a row cut short.
            Shape::Date if previous >= FIRST_UNIX_TIME && (HOUR..DAY - HOUR).contains(&(previous % DAY)) => {
                "it has no time of day, unlike the row before. If it means midnight, add 00:00:00"
            }
            Shape::Clock(period) if step > period / 2.0 => {
                "the clock may have started again since the row before. Add the full date"
            }
            _ if step >= FIRST_UNIX_TIME && previous.min(seconds) < FIRST_UNIX_TIME => {
                "of this row and the one before, one is a date and the other an offset"
            }
            _ => return Ok(seconds),
        })
    }

    fn unit_of(&mut self, number: f64, written: Option<Unit>) -> Result<Unit, &'static str> {
        let size = Unit::of_size(number);
        let unit = written.or(self.named_unit);
        let unit = unit.or_else(|| (*self.inferred_unit.get_or_insert(size) == size).then_some(size));
        unit.ok_or("its size suggests another unit than the rows above. Name the unit, as in time_ms")
    }
}
