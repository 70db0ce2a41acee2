//! What a column's name says about it. Lists of words are separated by spaces.

use super::time::Unit;

/// Names that alone mean the time of arrival.
const TIME_NAMES: &str = "timestamp time datetime ts t arrival arrivaltime arrivedat unixtime";
const TIME_WORDS: &str = "timestamp timestamps time times datetime date ts arrival arrivals at when start epoch unix offset elapsed";
/// Words that turn a time into a duration, or into a later moment than the arrival.
const NOT_ARRIVAL: &str = "end ended finished completed response service latency duration taken inter zone";

/// The names of each role's column, in order of preference.
pub const PATH: &str = "requesturi requestpath path uri csuristem url requesturl urlpath httppath httpurl \
                              httptarget route httproute endpoint request requestline label";
pub const METHOD: &str = "method requestmethod httpmethod csmethod verb";
pub const DURATION: &str = "servicetime duration requestduration requesttime responsetime latency timetaken \
                                  took elapsed elapsedtime upstreamresponsetime";
pub const STATUS: &str =
    "status statuscode httpstatus httpstatuscode responsecode responsestatus downstreamstatus elbstatuscode";
pub const KEY: &str =
    "key tenant tenantid xtenant xtenantid httpxtenant httpxtenantid apikey xapikey httpxapikey";
/// A proxy leaves these empty when it answers by itself.
pub const UPSTREAM: &str =
    "upstreamaddr upstreamhost upstreamstatus upstreamresponsetime serviceaddr targetip";
/// These tell the requests that a service got from those that it made.
pub const DIRECTION: &str = "upstreamcluster direction kind spankind";

/// How strongly a name points to the time of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    None,
    Partial,
    Exact,
}

/// The lower-case words of `arrivalTime`, `ARRIVAL_TIME` or `Arrival time (ms)`.
fn words(name: &str) -> Vec<String> {
    let word = regex::regex!(r"[A-Z]+[^\WA-Z_]*|[^\WA-Z_]+");
    word.find_iter(name).map(|word| word.as_str().to_lowercase()).collect()
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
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
    let is_note = |word: &str| Unit::named(word).is_some() || listed("dd mm yy yyyy utc", word);
    words(name).into_iter().filter(|word| !is_note(word)).collect()
}

pub fn hint(name: &str) -> Hint {
    match &*bare(name) {
        bare if listed(TIME_NAMES, bare) => Hint::Exact,
        "" if !words(name).is_empty() => Hint::Partial,
        _ if has_any(name, TIME_WORDS) && !has_any(name, NOT_ARRIVAL) => Hint::Partial,
        _ => Hint::None,
    }
}

pub fn unit(name: &str) -> Option<Unit> {
    words(name).iter().rev().find_map(|word| Unit::named(word))
}

pub fn says_day_first(name: &str) -> Option<bool> {
    regex::regex!("dd mm|mm dd").find(&words(name).join(" ")).map(|order| order.as_str() == "dd mm")
}

/// A name or a cell as an error message shows it: short, and with no terminal escape.
pub fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
