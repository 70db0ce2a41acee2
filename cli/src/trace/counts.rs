//! Tells a file with a row for each interval from one with a row for each request.

use anyhow::{Result, bail, ensure};
use regex::regex;

use super::names::{self, has_any, has_only};
use super::notation::Notation;
use super::options::{NO_COLUMN, Options};
use super::sample::Sample;
use super::time::FIRST_UNIX_TIME;

const REQUEST_WORDS: &str = "requests request reqs req hits calls queries rps qps";
const COUNT_WORDS: &str = "requests reqs hits calls queries rps qps count sum";
const FILLER: &str = "request req http total cumulative num number n of per rate";
/// A column with such a word describes one request.
const DETAIL_WORDS: &str = "cost size bytes token tokens length weight id nr index status code port user \
                            tenant priority duration latency ms time";
/// Fewer instants than this may be evenly spaced by chance.
const MIN_EVEN_INSTANTS: usize = 5;
/// Seconds. Nobody records single requests that come exactly this far apart, so such rows are intervals.
const SURE_INTERVAL: f64 = 60.0;

/// What a column says of its row's interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count,
    /// Requests in this many seconds.
    Rate(f64),
    /// The requests since some start, which is the first row's unless `from_zero`.
    RunningTotal {
        from_zero: bool,
    },
}

/// A column, and what it holds.
pub type Counts = (usize, Amount);

/// `times` are the sample's, and `free` are the columns that have no other role.
pub fn find(sample: &Sample, times: &[f64], free: &[usize], options: &Options) -> Result<Option<Counts>> {
    let has_rates = |&column: &usize| sample.mostly(column, |cell| split_rate(cell).is_some());
    let rates: Vec<usize> = free.iter().copied().filter(has_rates).collect();
    match (options.count_column.as_deref(), &options.rate_column) {
        (_, Some(name)) => return Ok(Some((sample.find(name)?, Amount::Rate(1.0)))),
        (Some(NO_COLUMN), _) => return Ok(None),
        (Some(name), _) => {
            let column = sample.find(name)?;
            return Ok(Some((column, if has_rates(&column) { Amount::Rate(1.0) } else { Amount::Count })));
        }
        (None, None) if rates.len() == 1 => return Ok(Some((rates[0], Amount::Rate(1.0)))),
        (None, None) => ensure!(
            rates.is_empty(),
            "several columns hold rates: keep one, or their sum{}",
            options.or_set("rate_column", "NAME")
        ),
    }
    let is_candidate = |&column: &usize| {
        let name = sample.name(column);
        (numbers(sample, column).next().is_some() || has_any(name, "requests"))
            && (!has_any(name, DETAIL_WORDS) || has_any(name, "requests rate sum"))
    };
    let says_count = |&column: &usize| {
        let name = sample.name(column);
        (has_any(name, COUNT_WORDS)
            || (has_any(name, REQUEST_WORDS) && (name.contains('/') || has_any(name, "per rate"))))
            && has_only(name, &format!("{COUNT_WORDS} {FILLER}"))
    };
    let candidates: Vec<usize> = free.iter().copied().filter(is_candidate).collect();
    let named: Vec<usize> = candidates.iter().copied().filter(says_count).collect();
    let interval = even_interval(times);
    let mut gaps = times.iter().zip(times.iter().skip(1)).map(|(from, to)| (to - from).abs());
    let on_a_grid = times.iter().all(|time| time.fract() == 0.0)
        && (gaps.clone().all(|gap| gap > 0.0) || gaps.all(|gap| gap != 1.0));
    let is_sure = |column: usize| match named.len() {
        0 => {
            candidates.len() == 1
                && interval >= Some(SURE_INTERVAL)
                && times[0] >= FIRST_UNIX_TIME
                && has_only(sample.name(column), "value")
                && sample.cells(column).all(|cell| cell.parse().is_ok_and(|n: f64| n.fract() == 0.0))
                && !matches!(rises_and_falls(sample, column), (1.., 0))
        }
        1 => interval.is_some() || (on_a_grid && has_any(sample.name(column), REQUEST_WORDS)),
        _ => false,
    };
    match named.first().or(candidates.first().filter(|_| interval.is_some())) {
        None => Ok(None),
        Some(&column) if is_sure(column) => Ok(Some((column, by_name(sample, column)))),
        Some(&column) => bail!(
            "is each row one request, or an interval whose requests are in {}? For a count, name the column \
             \"requests\"{}. For a rate, name it \"requests/s\"{}. For one request a row, name it \"cost\"{}",
            sample.label(column),
            options.or_set("count_column", &(column + 1).to_string()),
            options.or_set("rate_column", &(column + 1).to_string()),
            options.or_set("count_column", NO_COLUMN),
        ),
    }
}

/// The number in a dashboard's `10.5 req/s` or `1.2K req/min`, and what makes it requests a second.
pub fn split_rate(cell: &str) -> Option<(&str, f64)> {
    let rate = regex!(r"^(.*\d)\s*([kK]|M|Mil)?\s*(?:(?:reqs?|requests|ops|c)/(s|m|min)|rps|reqps)$");
    let found = rate.is_match(cell).then(|| rate.captures(cell))??;
    let size = found.get(2).map_or(1.0, |prefix| if prefix.as_str().starts_with('M') { 1e6 } else { 1e3 });
    let period = if found.get(3).is_some_and(|unit| unit.as_str() != "s") { 60.0 } else { 1.0 };
    Some((found.get(1)?.as_str(), size / period))
}

/// Whether the column is a counter that gives each row the next number, in nearly the order of the rows.
pub fn numbers_the_rows(sample: &Sample, column: usize) -> bool {
    let mut numbers: Vec<u64> = sample.cells(column).flat_map(str::parse).collect();
    numbers.sort_unstable();
    let next_ones = numbers.windows(2).filter(|pair| pair[1] - pair[0] == 1).count();
    numbers.len() >= MIN_EVEN_INSTANTS && 4 * next_ones >= 3 * numbers.len()
}

/// A note for rows that are read as requests, but come as regularly as intervals do.
pub fn doubt(times: &[f64], options: &Options) -> Option<String> {
    let interval =
        even_interval(times).filter(|_| options.count_column.is_none() && options.cost_column.is_none())?;
    Some(format!(
        "The rows are evenly spaced by {interval:.0} s, and each is read as one request. If a column counts requests, \
         name it \"requests\"{}.",
        options.or_set("count_column", "NAME")
    ))
}

fn by_name(sample: &Sample, column: usize) -> Amount {
    let name = sample.name(column);
    // A total starts again with its process, and the newest row may come first.
    let (rises, falls) = rises_and_falls(sample, column);
    match names::unit(name) {
        Some(unit) => Amount::Rate(unit.to_seconds(1.0)),
        None if has_any(name, "rps qps rate") => Amount::Rate(1.0),
        None if has_any(name, "total cumulative") && rises.max(falls) > 4 * rises.min(falls) => {
            Amount::RunningTotal { from_zero: false }
        }
        None => Amount::Count,
    }
}

/// Also of cells that a dashboard has formatted, such as `12 K`.
fn numbers(sample: &Sample, column: usize) -> impl Iterator<Item = f64> {
    sample.cells(column).filter_map(|cell| Notation::default().number(cell.split(' ').next()?))
}

fn rises_and_falls(sample: &Sample, column: usize) -> (usize, usize) {
    let steps = || numbers(sample, column).zip(numbers(sample, column).skip(1));
    (steps().filter(|(from, to)| to > from).count(), steps().filter(|(from, to)| to < from).count())
}

/// The gap between the instants, if most are evenly spaced by a second or more and have as many rows.
fn even_interval(times: &[f64]) -> Option<f64> {
    let mut times = times.to_vec();
    times.sort_by(f64::total_cmp);
    let instants: Vec<&[f64]> = times.chunk_by(|a, b| a == b).collect();
    let mut steps: Vec<(f64, usize)> =
        instants.windows(2).map(|pair| (pair[1][0] - pair[0][0], pair[0].len())).collect();
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let &(gap, rows) = steps.get(steps.len() / 2).filter(|_| instants.len() >= MIN_EVEN_INSTANTS)?;
    let alike = steps.iter().filter(|step| (step.0 - gap).abs() <= gap / 10.0 && step.1 == rows).count();
    (gap > 0.9 && 4 * alike >= 3 * steps.len()).then_some(gap)
}
