//! Dates and times of day, in the spellings of logs, databases and spreadsheets.

use std::cell::RefCell;

use jiff::civil::{Date, Time};
use jiff::fmt::{strtime, temporal::Pieces};

use super::number::is_digits;
use super::reading::{Convention, Reading};

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 24.0 * HOUR;

pub const EXPECTED: &str =
    "expected a date and time such as 2024-02-01 09:30:00.250, a Unix time, or seconds";

const UNKNOWN_ZONE: &str =
    "what follows the clock is no known time zone. Write Z or an offset such as +02:00";

thread_local! {
    /// A date, a year after its clock, and their midnight. It is the slow part, and seldom changes between rows.
    static LAST_DATE: RefCell<(String, String, Result<Reading, &'static str>)> =
        const { RefCell::new((String::new(), String::new(), Err(EXPECTED))) };
}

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
    let text = text.strip_prefix('[').map_or(text, |inner| inner.strip_suffix(']').unwrap_or(inner));
    if let Some(seconds) = read_iso(text).or_else(|| read_iso(&with_iso_separator(text)?)) {
        return Ok(Moment::DateTime(Reading::Plain(seconds)));
    }
    let text = text.to_ascii_lowercase();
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
    let midnight = LAST_DATE.with_borrow_mut(|(last, year, midnight)| {
        if last != date || year != suffix.year {
            (*last, *year) = (date.to_owned(), suffix.year.to_owned());
            *midnight = read_date(&format!("{date} {year}"));
        }
        *midnight
    })?;
    Ok(Moment::DateTime(midnight.map(|midnight| midnight - suffix.offset.unwrap_or(0.0) + seconds)))
}

fn read_iso(text: &str) -> Option<f64> {
    // A bare hour is valid ISO 8601, but in a file it is a row cut short.
    let may_be_iso = text.len() >= "20240201T093000".len() && text.get(..4).is_some_and(is_digits);
    let pieces = may_be_iso.then(|| Pieces::parse(text).ok())??;
    let offset = pieces.to_numeric_offset().map(|offset| offset.seconds());
    let offset = offset.or(pieces.time_zone_annotation().is_none().then_some(0))?;
    let clock = pieces.time()?.duration_since(Time::midnight()).as_secs_f64();
    Some(since_1970(pieces.date()) - f64::from(offset) + clock)
}

/// `20240201093000` and `20240201_093000` with a `T`.
fn with_iso_separator(text: &str) -> Option<String> {
    let (date, clock) = text.split_at_checked(8).filter(|(date, _)| is_digits(date))?;
    Some(
        format!("{date}T{}", clock.trim_start_matches(['_', '-', ' ', 'T']))
            .replace(" UTC", "")
            .replace(' ', ""),
    )
}

fn since_1970(date: Date) -> f64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs_f64()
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
    year: &'a str,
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
                _ if word.len() == 4 && is_digits(word) => suffix.year = word,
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

/// Seconds east of UTC. Names with several meanings (CST, IST, BST) are left out.
fn read_zone(word: &str) -> Option<f64> {
    let offset = match word {
        "z" | "utc" | "gmt" => "+00",
        "cet" => "+01",
        "cest" | "eet" => "+02",
        "eest" => "+03",
        "jst" => "+09",
        "edt" => "-04",
        "est" => "-05",
        "mdt" => "-06",
        "mst" | "pdt" => "-07",
        "pst" => "-08",
        _ => word.trim_start_matches("utc").trim_start_matches("gmt"),
    };
    // GMT+2 and +5:30 lack a zero.
    let (sign, digits) = offset.split_at_checked(1)?;
    let zero = if digits.split(':').next()?.len() == 1 { "0" } else { "" };
    let offset = format!("{sign}{zero}{digits}");
    let parsed = strtime::parse("%z", &offset).or_else(|_| strtime::parse("%:::z", &offset));
    Some(parsed.ok()?.offset()?.seconds().into())
}

fn read_date(text: &str) -> Result<Reading, &'static str> {
    // Runs of digits, and the first three letters of each word.
    let runs = text.as_bytes().chunk_by(|a, b| {
        (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    });
    let parts: Vec<&str> = runs
        .filter(|run| run[0].is_ascii_alphanumeric())
        .filter_map(|run| {
            str::from_utf8(if run[0].is_ascii_digit() { run } else { &run[..run.len().min(3)] }).ok()
        })
        .filter(|part| !["t", "at", "st", "nd", "rd", "th"].contains(part))
        .filter(|part| is_digits(part) || strtime::parse("%a", part).is_err())
        .collect();
    let &[first, second, third] = parts.as_slice() else { return Err(EXPECTED) };
    let names_month = !is_digits(first) || !is_digits(second);
    let midnight = |year: &str, month: &str, day: &str| {
        let century = [(2, "20"), (4, "")].into_iter().find(|(digits, _)| *digits == year.len())?.1;
        let format = if names_month { "%Y %b %d" } else { "%Y %m %d" };
        Date::strptime(format, format!("{century}{year} {month} {day}")).ok().map(since_1970)
    };
    if first.len() == 4 {
        return midnight(first, second, third).map(Reading::Plain).ok_or("no such date");
    }
    if third.len() == 2 && !names_month && text.contains('-') {
        return Err("the year may be first or last. Write all four of its digits");
    }
    match (midnight(third, second, first), midnight(third, first, second)) {
        (None, None) => Err(if names_month { EXPECTED } else { "no such date" }),
        (Some(seconds), _) | (_, Some(seconds)) if names_month => Ok(Reading::Plain(seconds)),
        (day_first, month_first) => {
            Reading::under(Convention::DateOrder, day_first, month_first).ok_or(EXPECTED)
        }
    }
}
