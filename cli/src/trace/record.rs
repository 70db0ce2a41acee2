//! What a reader fills in, and the corrections that make arrivals of its times.

use anyhow::{Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::options::{Options, Stamp};
use super::time::FIRST_UNIX_TIME;

/// Seconds. A longer duration is a time or a size.
pub const MAX_DURATION: f64 = 7.0 * 86_400.0;

// Why a line that looks like a request is none that reached the service.
pub const OWN_ANSWER: &str = "the proxy answered by itself";
pub const OUTBOUND: &str = "a call that the service made";
const WEBSOCKET: &str = "a WebSocket, which holds no worker";

/// Numbers a request by its method and its path. Either is empty if the file does not say.
pub type Router<'a> = &'a mut dyn FnMut(&str, &str) -> u32;

/// One recorded request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// Since 1970 for dates, so that two files line up. As written for plain offsets.
    pub seconds: f64,
    /// 1 without a cost column. Finite and not negative.
    pub cost: f64,
    /// Seconds, or NaN if the file does not say.
    pub took: f32,
    /// What the `Router` returned.
    pub route: u32,
    /// A digest of the caller's key, or 0 if the file has none.
    pub key: u32,
    /// 0 if the file does not say.
    pub status: u16,
}

impl Arrival {
    pub(super) fn new(seconds: f64, took: Option<f64>, route: u32) -> Self {
        // A proxy writes -1 for a request that no server answered.
        let took = took.filter(|took| (0.0..MAX_DURATION).contains(took)).unwrap_or(f64::NAN) as f32;
        Self { seconds, cost: 1.0, took, route, key: 0, status: 0 }
    }
}

/// It never quotes a line, which may hold an address or a secret.
#[derive(serde::Serialize)]
pub struct Skipped {
    pub reason: &'static str,
    pub lines: u64,
    pub first_line: u64,
}

impl std::fmt::Display for Skipped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.lines {
            1 => write!(f, "Skipped line {}: {}.", self.first_line, self.reason),
            lines => write!(f, "Skipped {lines} lines, from line {} on: {}.", self.first_line, self.reason),
        }
    }
}

/// A file's requests, and how they were read.
#[derive(Default, serde::Serialize)]
pub struct Trace {
    /// At least one, earliest first. Those at the same time keep the order of the file.
    #[serde(skip)]
    pub arrivals: Vec<Arrival>,
    pub format: &'static str,
    /// Such as `times from "ts"`.
    pub sources: Vec<String>,
    pub skipped: Vec<Skipped>,
    /// What was done to the times.
    pub notes: Vec<String>,
    /// Seconds within which the arrivals were placed at random, or 0.
    #[serde(skip)]
    pub blur: f64,
}

impl Trace {
    /// From the first arrival to the last.
    pub fn span(&self) -> std::ops::Range<f64> {
        self.arrivals[0].seconds..self.arrivals[self.arrivals.len() - 1].seconds
    }

    /// What a user should hear of, as sentences.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.skipped.iter().map(Skipped::to_string).chain(self.notes.iter().cloned())
    }

    pub(super) fn skip(&mut self, line: u64, reason: &'static str) {
        match self.skipped.iter_mut().find(|skipped| skipped.reason == reason) {
            Some(skipped) => skipped.lines += 1,
            None => self.skipped.push(Skipped { reason, lines: 1, first_line: line }),
        }
    }

    /// Undoes a clock that is so coarse that requests seem to come at one instant.
    pub(super) fn spread(&mut self, may_lack_seconds: bool, options: &Options) {
        self.arrivals.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let all_whole = |step: f64| self.arrivals.iter().all(|arrival| arrival.seconds % step == 0.0);
        let has_ties = self.arrivals.windows(2).any(|pair| pair[0].seconds == pair[1].seconds);
        if options.exact_times || !has_ties || !all_whole(1.0) {
            return;
        }
        let span = self.span();
        let minutes =
            may_lack_seconds && span.start >= FIRST_UNIX_TIME && !span.is_empty() && all_whole(60.0);
        let (step, unit) = if minutes { (60.0, "minute") } else { (1.0, "second") };
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.arrivals.len() as u64);
        self.arrivals.iter_mut().for_each(|arrival| arrival.seconds += step * random.random::<f64>());
        let note =
            format!("The times are whole {unit}s, so each {unit}'s requests are spread over it at random.");
        self.notes.push(note);
        self.blur = step;
    }

    pub(super) fn finish(mut self, stamp: Stamp) -> Result<Self> {
        let reasons: String = self.skipped.iter().map(|skipped| format!(" {skipped}")).collect();
        ensure!(
            !self.arrivals.is_empty(),
            "no arrivals: expected one row per request, with its time.{reasons}"
        );
        if stamp == Stamp::Response && self.arrivals.iter().any(|arrival| arrival.took > 0.0) {
            // `max` gives 0 for NaN.
            self.arrivals.iter_mut().for_each(|arrival| arrival.seconds -= f64::from(arrival.took.max(0.0)));
            let note = "The times are those of the responses, so each arrival is moved back by its duration.";
            self.notes.push(note.into());
        }
        self.arrivals.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(self)
    }
}

/// The number in `200`, `200.0` or `200 OK`, and else 0. An error says why the line is no request.
pub fn status_of(cell: &str) -> Result<u16, &'static str> {
    let status = cell.split([' ', '.', ',']).next().and_then(|number| number.parse().ok()).unwrap_or(0);
    if status == 101 { Err(WEBSOCKET) } else { Ok(status) }
}

/// The path in a URL or a request line, without the host, the query or the fragment.
pub fn path_of(target: &str) -> &str {
    let target = target.split(['?', '#']).next().unwrap_or_default();
    let word = target.split(' ').find(|word| word.starts_with('/') || word.contains("://")).unwrap_or("");
    match word.split_once("://").filter(|_| !word.starts_with('/')) {
        Some((_, rest)) => rest.find('/').map_or("/", |slash| &rest[slash..]),
        None => word,
    }
}
