//! From the cell of a time column to seconds.

use std::ops::Range;
use std::str::FromStr;

use super::calendar::{self, DAY, HOUR, Moment};
use super::number;
use super::reading::Reading;

/// Spreadsheets count days from the end of 1899.
const SPREADSHEET_DAY_OF_1970: f64 = 25_569.0;

/// The years 2000 to 2049 as a spreadsheet counts them.
const SPREADSHEET_DAYS: Range<f64> = 36_526.0..54_789.0;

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A date and time, or a Unix time.
    Instant,
    Date,
    Clock,
    Number,
}

enum Cell {
    Moment(Moment),
    Number(Reading, Option<Unit>),
}

fn read_cell(text: &str, dot_may_group: bool) -> Result<Cell, &'static str> {
    // As milliseconds, 20240201093000 would be in the year 2611.
    let may_be_compact =
        text.starts_with("20") && text.split('.').next().is_some_and(|whole| whole.len() == 14);
    match read_length(text, dot_may_group) {
        Some((number, unit)) if !may_be_compact => Ok(Cell::Number(number, unit)),
        Some((number, unit)) => Ok(calendar::read(text).map_or(Cell::Number(number, unit), Cell::Moment)),
        None => calendar::read(text).map(Cell::Moment),
    }
}

/// A length of time, such as `0.025` or `25ms`, and its unit if it has one.
pub fn read_length(text: &str, dot_may_group: bool) -> Option<(Reading, Option<Unit>)> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = Unit::named(&text[digits.len()..]);
    let is_number = (unit.is_some() || digits.len() == text.len()) && !text.contains(':');
    Some((is_number.then(|| number::read(digits.trim_end(), dot_may_group))??, unit))
}

/// What kind of time the cell could be, if any.
pub fn shape(text: &str) -> Option<Shape> {
    Some(match read_cell(text, false).ok()? {
        Cell::Moment(Moment::DateTime(_)) => Shape::Instant,
        Cell::Moment(Moment::Date(_)) => Shape::Date,
        Cell::Moment(Moment::Clock { .. }) => Shape::Clock,
        Cell::Number(number, _) if number.any_value() >= FIRST_UNIX_TIME => Shape::Instant,
        Cell::Number(..) => Shape::Number,
    })
}

/// Whether these cells could all be a spreadsheet's dates, shown as numbers.
pub fn may_be_spreadsheet_days(cells: &[&str]) -> bool {
    let in_range = |cell: &&str| {
        number::read(cell, false).is_some_and(|number| SPREADSHEET_DAYS.contains(&number.any_value()))
    };
    cells.iter().all(in_range) && cells.iter().any(|cell| cell.contains(['.', ',']))
}

/// Reads a file's times, and refuses one that cannot be on the same scale as the one before it.
pub struct Timeline {
    named_unit: Option<Unit>,
    inferred_unit: Option<Unit>,
    previous: Option<f64>,
}

impl Timeline {
    pub fn new(named_unit: Option<Unit>) -> Self {
        Self { named_unit, inferred_unit: None, previous: None }
    }

    pub fn read(&mut self, text: &str, dot_may_group: bool) -> Result<Reading, String> {
        let reading = match read_cell(text, dot_may_group)? {
            Cell::Moment(Moment::Date(_)) if self.previous.is_some_and(is_far_from_midnight) => {
                return Err(
                    "it has no time of day, unlike the row before. If it means midnight, add 00:00:00".into(),
                );
            }
            Cell::Moment(Moment::DateTime(reading) | Moment::Date(reading)) => reading,
            Cell::Moment(Moment::Clock { seconds, period }) => {
                if self.previous.is_some_and(|previous| (seconds - previous).abs() > period / 2.0) {
                    return Err(
                        "the clock may have started again since the row before. Add the full date".into()
                    );
                }
                Reading::Plain(seconds)
            }
            Cell::Number(number, unit) => self.scale(text, number, unit)?,
        };
        let seconds = reading.any_value();
        if seconds.abs() > MAX_SECONDS {
            return Err("it is beyond the year 9999".into());
        }
        let previous = self.previous.replace(seconds).unwrap_or(seconds);
        if (previous - seconds).abs() >= FIRST_UNIX_TIME && previous.min(seconds) < FIRST_UNIX_TIME {
            return Err("of this row and the one before, one is a date and the other an offset".into());
        }
        Ok(reading)
    }

    fn scale(&mut self, text: &str, number: Reading, unit: Option<Unit>) -> Result<Reading, &'static str> {
        let size = Unit::of_size(number.any_value());
        let unit = match unit.or(self.named_unit) {
            Some(unit) => unit,
            None if *self.inferred_unit.get_or_insert(size) == size => size,
            None => {
                return Err(
                    "its size suggests another unit than the rows above. Name the unit, as in time_ms",
                );
            }
        };
        let seconds = number.map(|value| unit.to_seconds(value));
        if seconds.any_value() >= FIRST_UNIX_TIME && is_rounded_by_a_spreadsheet(text) {
            return Err("a spreadsheet has rounded it. Export the column as whole numbers or text");
        }
        Ok(seconds)
    }
}

/// Some programs write midnight as a bare date. At any other hour, that is a row cut short.
fn is_far_from_midnight(seconds: f64) -> bool {
    seconds >= FIRST_UNIX_TIME && (HOUR..DAY - HOUR).contains(&(seconds % DAY))
}

/// Six digits or fewer before a capital E, as in `1.70016E+12`, leave a Unix time hours off.
fn is_rounded_by_a_spreadsheet(text: &str) -> bool {
    text.split_once("E+").is_some_and(|(digits, _)| digits.len() <= "1.70016".len())
}
