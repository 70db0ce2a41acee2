//! Dates and times of day, in the spellings of logs, databases and spreadsheets.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime};
use jiff::fmt::{strtime, temporal::Pieces};
use regex::{Regex, regex};

use super::notation::Choice;

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 24.0 * HOUR;

const EXPECTED: &str = "expected a date and time such as 2024-02-01 09:30:00.250, a Unix time, or seconds";
const UNKNOWN_ZONE: &str =
    "what follows the clock is no known time zone. Write Z or an offset such as +02:00";

/// In lower case: a date of three parts, or a clock with its zone, or both. `date` prints the year last.
static SPELLINGS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^ \[?
        (?: (?: WEEKDAY GAP )? (?<first> [0-9]+ | [a-z]{3} ) [a-z]* GAP (?<second> [0-9]+ | [a-z]{3} ) [a-z]*?
            (?: GAP (?<third> [0-9]+ ) )?? (?: [^0-9a-z]+ (?: (?: at | WEEKDAY ) GAP )? | t | $ ) )??
        (?: (?<clock> [0-9]{1,3} : [0-5]?[0-9] (?: : (?: [0-5]?[0-9] | 60 ) )? (?: [.,][0-9]+ )? ) \s*
            (?: (?<half> [ap] ) \.?m\.? \s* )?
            (?: (?: utc | gmt )? \s* (?<offset> [-+][0-9:]+ ) (?: \s+ [a-z]{3,} )?
                | [(\[]? (?<zone> [a-z][a-z/_]* ) \)? )?
            (?: \s+ (?<year> [0-9]{4} ) )? (?<named> \s* [(\[] .* [)\]] )? )? \]? $";
    let pattern = pattern.replace("WEEKDAY", "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*");
    Regex::new(&pattern.replace("GAP", "[^0-9a-z:]+")).expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A date and time, or a Unix time.
    Instant,
    Date,
    /// With no date, so it starts again after this many seconds.
    Clock(f64),
    Number,
}

/// Seconds since 1970, or on a lone clock. A time with no zone counts as UTC.
pub fn read(text: &str, day_first: &mut Choice) -> Result<(Shape, f64), &'static str> {
    if let Some(seconds) = read_iso(text).or_else(|| read_haproxy(text)) {
        return Ok((Shape::Instant, seconds));
    }
    // 20240201_093000 and 01FEB2024 get the separators that they lack.
    let compact = regex!(r"^(\d{4})(\d\d)(\d\d)[-_ Tt]*(\d\d):?(\d\d):?(\d\d)");
    let text = compact.replace(text, "$1-$2-$3 $4:$5:$6").to_ascii_lowercase();
    let text = regex!(r"^(\d\d?)([a-z]{3})(\d)").replace(&text, "$1 $2 $3");
    let found = SPELLINGS.captures(&text).ok_or(EXPECTED)?;
    let part = |name: &str| found.name(name).map_or("", |part| part.as_str());
    let (clock, half, zone) = (part("clock"), part("half"), [part("offset"), part("zone")].concat());
    let year_last = [part("third"), part("year")].concat();
    let has_dashes = found.name("third").is_some_and(|third| text[..third.start()].ends_with('-'));
    let mut midnight = || read_date([part("first"), part("second"), &year_last], has_dashes, day_first);
    if clock.is_empty() {
        return Ok((Shape::Date, midnight()?));
    }
    let east =
        read_zone(&zone).filter(|_| !zone.is_empty() || part("named").is_empty()).ok_or(UNKNOWN_ZONE)?;
    let numbers: Vec<f64> = clock.replace(',', ".").split(':').flat_map(str::parse).collect();
    let hours = match (numbers[0], half) {
        (hours, "") => hours,
        (hours @ 1.0..=12.0, _) => hours % 12.0 + if half == "p" { 12.0 } else { 0.0 },
        _ => return Err("no such time of day"),
    };
    let seconds = hours * HOUR + numbers[1] * 60.0 + numbers.get(2).unwrap_or(&0.0);
    // What a spreadsheet keeps of a time with a fraction: minutes and seconds.
    let lacks_hours = numbers.len() == 2 && clock.contains(['.', ',']);
    match part("first") {
        "" if lacks_hours && hours < 60.0 => Ok((Shape::Clock(HOUR), hours * 60.0 + numbers[1])),
        "" if numbers.len() == 3 || !half.is_empty() => Ok((Shape::Clock(DAY), seconds - east)),
        "" => Err("it may be hours and minutes, or minutes and seconds. Write all three, as 09:30:00"),
        _ if lacks_hours || seconds >= DAY + 1.0 => Err("no such time of day"),
        _ => Ok((Shape::Instant, midnight()? - east + seconds)),
    }
}

/// ISO 8601 and HAProxy's spelling are the usual ones, and `jiff` reads them faster than the pattern does.
fn read_iso(text: &str) -> Option<f64> {
    // A bare hour is valid ISO 8601, but in a file it is a row cut short.
    let pieces = Pieces::parse(text).ok().filter(|_| text.len() >= "20240201T093000".len())?;
    let east = pieces.to_numeric_offset().map(|offset| offset.seconds());
    let east = east.or(pieces.time_zone_annotation().is_none().then_some(0))?;
    Some(since_1970(pieces.date().to_datetime(pieces.time()?)) - f64::from(east))
}

fn read_haproxy(text: &str) -> Option<f64> {
    let time = DateTime::strptime("%d/%b/%Y:%H:%M:%S%.f", text).ok().filter(|time| time.year() > 999)?;
    Some(since_1970(time))
}

fn since_1970(time: DateTime) -> f64 {
    time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_secs_f64()
}

/// Seconds east of UTC. Names with several meanings (CST, IST, BST) are left out.
fn read_zone(zone: &str) -> Option<f64> {
    let hours = match zone {
        "" | "z" | "utc" | "gmt" => 0.0,
        "cet" => 1.0,
        "cest" | "eet" => 2.0,
        "eest" => 3.0,
        "jst" => 9.0,
        "edt" => -4.0,
        "est" => -5.0,
        "mdt" => -6.0,
        "mst" | "pdt" => -7.0,
        "pst" => -8.0,
        _ => {
            // GMT+2 and +5:30 lack a zero.
            let padded = regex!(r"^([-+])(\d(:|$))").replace(zone, "${1}0$2");
            let parsed = strtime::parse("%z", &*padded).or_else(|_| strtime::parse("%:::z", &*padded));
            return Some(parsed.ok()?.offset()?.seconds().into());
        }
    };
    Some(hours * HOUR)
}

fn read_date(parts: [&str; 3], has_dashes: bool, day_first: &mut Choice) -> Result<f64, &'static str> {
    let [first, second, third] = parts;
    let names_month = first.starts_with(char::is_alphabetic) || second.starts_with(char::is_alphabetic);
    let midnight = |year: &str, month: &str, day: &str| {
        let century = [(2, "20"), (4, "")].into_iter().find(|(digits, _)| *digits == year.len())?.1;
        let format = if names_month { "%Y %b %d" } else { "%Y %m %d" };
        Some(since_1970(Date::strptime(format, [century, year, " ", month, " ", day].concat()).ok()?.into()))
    };
    let (day_month, month_day) = (|| midnight(third, second, first), || midnight(third, first, second));
    match (first.len(), third.len()) {
        (_, 0) => Err(EXPECTED),
        (4, _) => midnight(first, second, third).ok_or("no such date"),
        _ if names_month => day_month().or_else(month_day).ok_or(EXPECTED),
        (_, 2) if has_dashes => Err("the year may be first or last. Write all four of its digits"),
        _ => day_first.pick(day_month(), month_day()).ok_or_else(|| match day_month().or(month_day()) {
            Some(_) => "day and month are not in the order of the rows or header above it",
            None => "no such date",
        }),
    }
}
