//! Gathers what a reader finds, and turns it into arrivals.

use anyhow::{Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use super::arrivals::{Arrival, coarse_step, expand, sort};
use super::counts::Amount;
use super::options::{Options, Stamp};
use super::reading::{Choices, Convention, Reading, Values};

/// Seconds. A longer duration is a time or a size.
const MAX_DURATION: f64 = 7.0 * 86_400.0;

/// Numbers a request by its method and its path. Either is empty if the file does not say.
pub type Router<'a> = &'a mut dyn FnMut(&str, &str) -> u32;

/// A file's requests, and how they were read.
pub struct Trace {
    /// At least one, earliest first. Those at the same time keep the order of the file.
    pub arrivals: Vec<Arrival>,
    pub format: &'static str,
    /// Such as `times from "ts"`.
    pub sources: Vec<String>,
    pub skipped: Vec<Skipped>,
    /// What was done to the times.
    pub notes: Vec<String>,
}

/// It never quotes a line, which may hold an address or a secret.
#[derive(Serialize)]
pub struct Skipped {
    pub reason: &'static str,
    pub lines: u64,
    pub first_line: u64,
}

impl std::fmt::Display for Skipped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self { reason, lines: 1, first_line } => write!(f, "Skipped line {first_line}: {reason}."),
            Self { reason, lines, first_line } => {
                write!(f, "Skipped {lines} lines, from line {first_line} on: {reason}.")
            }
        }
    }
}

/// What holds for a whole file.
#[derive(Clone)]
pub struct Layout {
    pub format: &'static str,
    pub sources: Vec<String>,
    pub note: Option<String>,
    pub stamp: Stamp,
    pub amount: Option<Amount>,
    /// A running total's first row counts too.
    pub starts_at_zero: bool,
    /// The format's times always have seconds, so requests on the minute did come then.
    pub has_seconds: bool,
    pub day_first: Option<bool>,
}

impl Layout {
    pub fn of_log(format: &'static str, stamp: Stamp, source: Option<String>) -> Self {
        Self {
            format,
            sources: Vec::from_iter(source),
            note: None,
            stamp,
            amount: None,
            starts_at_zero: false,
            has_seconds: true,
            day_first: None,
        }
    }
}

/// One line. Each optional value is there in all of a file's entries, or in none.
pub struct Entry<'a> {
    pub line: u64,
    pub time: Reading,
    pub took: Option<Reading>,
    pub cost: Option<Reading>,
    pub amount: Option<Reading>,
    pub method: &'a str,
    /// A path, a URL or a request line.
    pub target: &'a str,
}

/// The path in a URL or a request line, without the host, the query or the fragment.
pub fn path_of(target: &str) -> &str {
    let target = target.split(['?', '#']).next().unwrap_or_default();
    let word =
        target.split(' ').find(|word| word.starts_with('/') || word.contains("://")).unwrap_or_default();
    match word.split_once("://").filter(|_| !word.starts_with('/')) {
        Some((_, rest)) => rest.find('/').map_or("/", |slash| &rest[slash..]),
        None => word,
    }
}

pub struct Recorder<'a> {
    layout: Layout,
    router: Router<'a>,
    choices: Choices,
    /// Times, durations, costs and amounts.
    columns: [Values; 4],
    routes: Vec<u32>,
    skipped: Vec<Skipped>,
}

impl<'a> Recorder<'a> {
    pub fn new(layout: Layout, router: Router<'a>) -> Self {
        let choices = [layout.day_first, None];
        Self { layout, router, choices, columns: Default::default(), routes: Vec::new(), skipped: Vec::new() }
    }

    pub fn has_chosen(&self, convention: Convention, choice: bool) -> bool {
        self.choices[convention as usize] == Some(choice)
    }

    pub fn add(&mut self, entry: Entry<'_>) -> Result<()> {
        for (values, reading) in
            self.columns.iter_mut().zip([Some(entry.time), entry.took, entry.cost, entry.amount])
        {
            reading.map_or(Ok(()), |reading| values.push(reading, entry.line, &mut self.choices))?;
        }
        self.routes.push((self.router)(entry.method, path_of(entry.target)));
        Ok(())
    }

    pub fn skip(&mut self, line: u64, reason: &'static str) {
        match self.skipped.iter_mut().find(|skipped| skipped.reason == reason) {
            Some(skipped) => skipped.lines += 1,
            None => self.skipped.push(Skipped { reason, lines: 1, first_line: line }),
        }
    }

    pub fn finish(self, options: &Options) -> Result<Trace> {
        let Self { layout, routes, skipped, .. } = self;
        let or_set_order = options.or_set("date_order", "day-first|month-first");
        let [times, took, costs, amounts] =
            self.columns.map(|values| values.settle(self.choices, &or_set_order));
        let (times, took, costs, amounts) = (times?, took?, costs?, amounts?);
        let row = move |(index, seconds): (usize, f64)| Arrival {
            seconds,
            cost: costs.get(index).copied().unwrap_or(1.0),
            took: took
                .get(index)
                .filter(|took| (0.0..MAX_DURATION).contains(*took))
                .map_or(f32::NAN, |&took| took as f32),
            route: routes[index],
        };
        let mut arrivals: Vec<Arrival> = times.into_iter().enumerate().map(row).collect();
        let (mut random, mut notes) =
            (Xoshiro256PlusPlus::seed_from_u64(arrivals.len() as u64), Vec::from_iter(layout.note));
        if let Some(amount) = layout.amount {
            let rows = arrivals.into_iter().zip(amounts).collect();
            let interval;
            (arrivals, interval) =
                expand(rows, amount, layout.starts_at_zero, options.max_counted, &mut random)?;
            let kind = match amount {
                Amount::Count => "count",
                Amount::Rate(_) => "rate",
                Amount::RunningTotal => "running total",
            };
            notes.push(format!(
                "Each row has the {kind} for an interval of {interval:.0} s. Its requests are spread over it at \
                 random, so shorter bursts are lost."
            ));
        } else if let Some((step, unit)) =
            coarse_step(&mut arrivals, layout.has_seconds).filter(|_| !options.exact_times)
        {
            arrivals.iter_mut().for_each(|arrival| arrival.seconds += step * random.random::<f64>());
            notes.push(format!(
                "The times are whole {unit}s, so each {unit}'s requests are spread over it at random."
            ));
        }
        if layout.stamp == Stamp::Response && arrivals.iter().any(|arrival| arrival.took > 0.0) {
            // `max` gives 0 for NaN.
            arrivals.iter_mut().for_each(|arrival| arrival.seconds -= f64::from(arrival.took.max(0.0)));
            notes.push(
                "The times are those of the responses, so each arrival is moved back by its duration.".into(),
            );
        }
        let reasons: String =
            skipped.iter().map(|skipped| format!(". {skipped}").trim_end_matches('.').to_owned()).collect();
        ensure!(!arrivals.is_empty(), "no arrivals: expected one row per request, with its time{reasons}");
        sort(&mut arrivals);
        Ok(Trace { arrivals, format: layout.format, sources: layout.sources, skipped, notes })
    }
}
