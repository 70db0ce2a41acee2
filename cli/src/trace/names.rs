//! What a column's name says about it. Lists of words are separated by spaces.

use super::time::Unit;

/// Names that alone mean the time of arrival.
const TIME_NAMES: &str = "timestamp time datetime ts t arrival arrivaltime arrivedat unixtime";
const TIME_WORDS: &str = "timestamp timestamps time times datetime date ts arrival arrivals at when start epoch unix offset elapsed";
/// Words that turn a time into a duration, or into a later moment than the arrival.
const NOT_ARRIVAL: &str = "end ended finished completed response service latency duration taken inter zone";

/// These three are in order of preference.
pub const PATH_NAMES: &str = "requesturi requestpath path uri csuristem url requesturl urlpath httppath httpurl \
                              httptarget route httproute endpoint request requestline label";
pub const METHOD_NAMES: &str = "method requestmethod httpmethod csmethod verb";
pub const DURATION_NAMES: &str = "servicetime duration requestduration requesttime responsetime latency timetaken \
                                  took elapsed elapsedtime upstreamresponsetime";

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

fn listed(list: &str, word: &str) -> bool {
    list.contains(word) && list.split(' ').any(|known| known == word)
}

pub fn has_any(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| listed(list, word))
}

/// Whether every word but the units is in `list`.
pub fn has_only(name: &str, list: &str) -> bool {
    words(name).iter().all(|word| listed(list, word) || Unit::named(word).is_some())
}

pub fn same(a: &str, b: &str) -> bool {
    let (a, b) = (words(a).concat(), words(b).concat());
    a == b && !a.is_empty()
}

/// In one word, and without notes such as `(ms)` or `(dd/mm/yyyy)`.
pub fn bare(name: &str) -> String {
    words(name)
        .into_iter()
        .filter(|word| Unit::named(word).is_none() && !listed("dd mm yy yyyy utc", word))
        .collect()
}

pub fn hint(name: &str) -> Hint {
    let bare = bare(name);
    if listed(TIME_NAMES, &bare) {
        Hint::Exact
    } else if (has_any(name, TIME_WORDS) && !has_any(name, NOT_ARRIVAL))
        || (bare.is_empty() && !words(name).is_empty())
    {
        Hint::Partial
    } else {
        Hint::None
    }
}

pub fn unit(name: &str) -> Option<Unit> {
    words(name).iter().rev().find_map(|word| Unit::named(word))
}

pub fn says_day_first(name: &str) -> Option<bool> {
    words(name).windows(2).find_map(|pair| match (pair[0].as_str(), pair[1].as_str()) {
        ("dd", "mm") => Some(true),
        ("mm", "dd") => Some(false),
        _ => None,
    })
}

/// A name or a cell as an error message shows it: short, and with no terminal escape.
pub fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
