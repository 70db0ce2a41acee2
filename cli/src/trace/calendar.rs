//! Dates and times of day, in the spellings of logs, databases and spreadsheets.

use jiff::civil::Date;

use super::number::is_digits;
use super::reading::{Convention, Reading};

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 24.0 * HOUR;

pub const EXPECTED: &str =
    "expected a date and time such as 2024-02-01 09:30:00.250, a Unix time, or seconds";

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Hours east of UTC. Names with several meanings (CST, IST, BST) are left out.
const ZONES: [(&str, f64); 14] = [
    ("z", 0.0),
    ("utc", 0.0),
    ("gmt", 0.0),
    ("cet", 1.0),
    ("cest", 2.0),
    ("eet", 2.0),
    ("eest", 3.0),
    ("jst", 9.0),
    ("edt", -4.0),
    ("est", -5.0),
    ("mdt", -6.0),
    ("mst", -7.0),
    ("pdt", -7.0),
    ("pst", -8.0),
];

pub enum Moment {
    /// Seconds since 1970. A time with no zone counts as UTC.
    DateTime(Reading),
    Date(Reading),
    /// A clock with no date, which starts again every `period` seconds.
    Clock {
        seconds: f64,
        period: f64,
    },
}

pub fn read(text: &str) -> Result<Moment, &'static str> {
    let text = text.trim_start_matches('[').to_ascii_lowercase();
    let text = expand_compact(&text).unwrap_or(text);
    let Some((date, clock, suffix)) = split_at_clock(&text) else {
        return read_date(&text).map(Moment::Date);
    };
    let suffix = Suffix::read(suffix)?;
    let parts: Vec<&str> = clock.split(':').collect();
    if date.is_empty() {
        return read_lone_clock(&parts, &suffix);
    }
    let seconds =
        read_clock(&parts, &suffix).filter(|&seconds| seconds < DAY + 1.0).ok_or("no such time of day")?;
    let midnight = match suffix.year {
        Some(year) => read_date(&format!("{date} {year}"))?,
        None => read_date(date)?,
    };
    Ok(Moment::DateTime(midnight.map(|midnight| midnight - suffix.offset.unwrap_or(0.0) + seconds)))
}

/// Puts the separators into `20240201t093000z` and `20240201093000`.
fn expand_compact(text: &str) -> Option<String> {
    let (date, rest) = text.split_at_checked(8)?;
    let (clock, rest) = rest.strip_prefix(['t', ' ', '_', '-']).unwrap_or(rest).split_at_checked(6)?;
    (is_digits(date) && is_digits(clock) && !rest.starts_with(|c: char| c.is_ascii_digit())).then(|| {
        let (year, month, day) = (&date[..4], &date[4..6], &date[6..]);
        format!("{year}-{month}-{day} {}:{}:{}{rest}", &clock[..2], &clock[2..4], &clock[4..])
    })
}

/// What stands before the clock, the clock, and what follows it.
fn split_at_clock(text: &str) -> Option<(&str, &str, &str)> {
    let colon = text.find(':')?;
    let mut start = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    if start > 0 && colon - start == 4 {
        // An access log joins the year to the clock: 01/Feb/2024:09:30:00.
        start = colon + 1;
    }
    let (date, rest) = text.split_at(start);
    let end = rest.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(rest.len());
    Some((date, &rest[..end], &rest[end..]))
}

fn read_lone_clock(parts: &[&str], suffix: &Suffix) -> Result<Moment, &'static str> {
    let (seconds, period) = match *parts {
        // What a spreadsheet keeps of a time with a fraction: minutes and seconds.
        [minutes, seconds] if seconds.contains(['.', ',']) => {
            (read_clock(&["0", minutes, seconds], suffix), HOUR)
        }
        [_, _] if suffix.afternoon.is_none() => {
            return Err("it may be hours and minutes, or minutes and seconds. Write all three, as 09:30:00");
        }
        _ => (read_clock(parts, suffix), DAY),
    };
    Ok(Moment::Clock { seconds: seconds.ok_or(EXPECTED)? - suffix.offset.unwrap_or(0.0), period })
}

fn read_clock(parts: &[&str], suffix: &Suffix) -> Option<f64> {
    let (hours, minutes, seconds): (u32, u32, f64) = match *parts {
        [hours, minutes] => (hours.parse().ok()?, minutes.parse().ok()?, 0.0),
        [hours, minutes, seconds] => {
            (hours.parse().ok()?, minutes.parse().ok()?, seconds.replace(',', ".").parse().ok()?)
        }
        _ => return None,
    };
    let hours = match suffix.afternoon {
        Some(afternoon) => (1..=12).contains(&hours).then_some(hours % 12 + 12 * u32::from(afternoon))?,
        None => hours,
    };
    // Second 60 is a leap second.
    (minutes < 60 && seconds < 61.0).then(|| f64::from(hours) * HOUR + f64::from(minutes) * 60.0 + seconds)
}

/// The words after a clock.
#[derive(Default)]
struct Suffix<'a> {
    afternoon: Option<bool>,
    /// Seconds east of UTC.
    offset: Option<f64>,
    /// `date` prints the year last.
    year: Option<&'a str>,
}

impl<'a> Suffix<'a> {
    fn read(text: &'a str) -> Result<Self, &'static str> {
        let mut suffix = Self::default();
        // A zone's long name may follow its offset in brackets.
        let (text, long_name) = text.split_once(['[', '(']).unwrap_or((text, ""));
        let mut names = text.trim_end_matches(']').split_whitespace().peekable();
        while let Some(word) = names.next() {
            match word {
                "am" | "a.m." => suffix.afternoon = Some(false),
                "pm" | "p.m." => suffix.afternoon = Some(true),
                _ if word.len() == 4 && is_digits(word) => suffix.year = Some(word),
                // In "UTC +02:00" the number counts.
                "utc" | "gmt" if names.peek().is_some_and(|next| next.starts_with(['+', '-'])) => {}
                _ if suffix.offset.is_some() && word.bytes().all(|byte| byte.is_ascii_lowercase()) => {}
                _ if suffix.offset.is_some() => return Err(EXPECTED),
                _ => suffix.offset = Some(read_zone(word).ok_or(UNKNOWN_ZONE)?),
            }
        }
        if suffix.offset.is_none() && !long_name.is_empty() {
            suffix.offset = Some(read_zone(long_name.trim_end_matches([']', ')'])).ok_or(UNKNOWN_ZONE)?);
        }
        Ok(suffix)
    }
}

const UNKNOWN_ZONE: &str =
    "what follows the clock is no known time zone. Write Z or an offset such as +02:00";

fn read_zone(word: &str) -> Option<f64> {
    if let Some((_, hours)) = ZONES.iter().find(|(name, _)| *name == word) {
        return Some(hours * HOUR);
    }
    let (sign, digits) = word.trim_start_matches("utc").trim_start_matches("gmt").split_at_checked(1)?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    let seconds =
        (hours < 24 && minutes < 60).then(|| f64::from(hours) * HOUR + f64::from(minutes) * 60.0)?;
    match sign {
        "+" => Some(seconds),
        "-" => Some(-seconds),
        _ => None,
    }
}

fn read_date(text: &str) -> Result<Reading, &'static str> {
    let numbers: Vec<&str> =
        text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
    let mut month_name = None;
    for word in text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()) {
        let abbreviates = |name: &&str| word.len() >= 3 && name.starts_with(word);
        if let Some(index) = MONTHS.iter().position(abbreviates) {
            month_name = Some((index + 1).to_string());
        } else if !WEEKDAYS.iter().any(abbreviates) && !["t", "at", "st", "nd", "rd", "th"].contains(&word) {
            return Err(EXPECTED);
        }
    }
    let reading = match (month_name, numbers.as_slice()) {
        (Some(month), &[year, day]) if year.len() == 4 => midnight(year, &month, day).map(Reading::Plain),
        (Some(month), &[day, year]) => midnight(year, &month, day).map(Reading::Plain),
        (None, &[year, month, day]) if year.len() == 4 => midnight(year, month, day).map(Reading::Plain),
        (None, &[_, _, year]) if year.len() == 2 && text.contains('-') => {
            return Err("the year may be first or last. Write all four of its digits");
        }
        (None, &[first, second, year]) => {
            match (midnight(year, second, first), midnight(year, first, second)) {
                (Some(day_first), Some(month_first)) if day_first == month_first => {
                    Some(Reading::Plain(day_first))
                }
                (Some(day_first), Some(month_first)) => {
                    Some(Reading::Either(Convention::DayFirst, day_first, month_first))
                }
                (Some(day_first), None) => Some(Reading::Shows(Convention::DayFirst, day_first)),
                (None, month_first) => {
                    month_first.map(|seconds| Reading::Shows(Convention::MonthFirst, seconds))
                }
            }
        }
        _ => return Err(EXPECTED),
    };
    reading.ok_or("no such date")
}

fn midnight(year: &str, month: &str, day: &str) -> Option<f64> {
    let year: i16 = match year.len() {
        2 => 2000 + year.parse::<i16>().ok()?,
        4 => year.parse().ok()?,
        _ => return None,
    };
    let date = Date::new(year, month.parse().ok()?, day.parse().ok()?).ok()?;
    Some(date.duration_since(Date::new(1970, 1, 1).ok()?).as_secs_f64())
}
