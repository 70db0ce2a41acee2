//! What a column's name says about it.

use super::reading::Convention;
use super::time::Unit;

/// Names that alone mean the time of arrival, written without separators.
const TIME_NAMES: [&str; 9] =
    ["timestamp", "time", "datetime", "ts", "t", "arrival", "arrivaltime", "arrivedat", "unixtime"];

const TIME_WORDS: [&str; 16] = [
    "timestamp",
    "timestamps",
    "time",
    "times",
    "datetime",
    "date",
    "ts",
    "arrival",
    "arrivals",
    "at",
    "when",
    "start",
    "epoch",
    "unix",
    "offset",
    "elapsed",
];

/// Words that turn a time into a duration, or into a later moment than the arrival.
const OTHER_WORDS: [&str; 11] = [
    "end",
    "ended",
    "finished",
    "completed",
    "response",
    "service",
    "latency",
    "duration",
    "taken",
    "inter",
    "zone",
];

/// How strongly a name points to the time of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    None,
    Partial,
    Exact,
}

/// The lower-case words of `arrivalTime`, `ARRIVAL_TIME` or `Arrival time (ms)`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for c in name.chars() {
        if c.is_uppercase() && after_lower_case {
            spaced.push(' ');
        }
        after_lower_case = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

pub fn same(a: &str, b: &str) -> bool {
    let (a, b) = (words(a).concat(), words(b).concat());
    a == b && !a.is_empty()
}

pub fn hint(name: &str) -> Hint {
    let words = words(name);
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let is_note =
        |word: &str| Unit::named(word).is_some() || ["dd", "mm", "yy", "yyyy", "utc"].contains(&word);
    let bare: String = words.iter().map(String::as_str).filter(|word| !is_note(word)).collect();
    if TIME_NAMES.contains(&bare.as_str()) {
        Hint::Exact
    } else if (has(&TIME_WORDS) && !has(&OTHER_WORDS)) || (bare.is_empty() && !words.is_empty()) {
        Hint::Partial
    } else {
        Hint::None
    }
}

pub fn unit(name: &str) -> Option<Unit> {
    words(name).iter().rev().find_map(|word| Unit::named(word))
}

pub fn says_date(name: &str) -> bool {
    words(name).iter().any(|word| word.starts_with("date"))
}

pub fn date_order(name: &str) -> Option<Convention> {
    words(name).windows(2).find_map(|pair| match (pair[0].as_str(), pair[1].as_str()) {
        ("dd", "mm") => Some(Convention::DayFirst),
        ("mm", "dd") => Some(Convention::MonthFirst),
        _ => None,
    })
}
