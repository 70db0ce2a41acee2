//! From a row for each interval to the requests in it.

use anyhow::{Context, Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::counts::Amount;
use super::record::{Arrival, Trace};

/// In one file, at 32 bytes each.
const MAX_COUNTED: u64 = 50_000_000;

/// Replaces each of the trace's rows, of which there is one at least, with the requests that its value stands for.
pub fn expand(trace: &mut Trace, values: Vec<f64>, amount: Amount, limit: Option<u64>) -> Result<()> {
    let mut rows: Vec<(Arrival, f64)> = trace.arrivals.drain(..).zip(values).collect();
    rows.sort_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds));
    let mut starts: Vec<f64> = rows.iter().map(|row| row.0.seconds).collect();
    starts.dedup();
    let mut gaps: Vec<f64> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_by(f64::total_cmp);
    // A low quantile, since rows for empty intervals are often left out.
    let usual = gaps.get(gaps.len() / 10);
    let usual =
        *usual.context("the counts are all for one time, so their interval is unknown: add the next row")?;
    let length = |start: f64| {
        let gap = starts.get(starts.partition_point(|&other| other <= start)).map(|next| next - start);
        gap.filter(|gap| *gap < 1.5 * usual).unwrap_or(usual)
    };
    let is_midway = amount == Amount::RunningTotal { from_zero: false };
    ensure!(
        !is_midway || starts.len() == rows.len(),
        "the running totals have several rows for one time: keep one series, or their sum"
    );
    let (mut before, mut total, mut kind) = (if is_midway { rows[0].1 } else { 0.0 }, 0.0, "");
    for (row, value) in &mut rows {
        (kind, total) = match amount {
            Amount::Count => ("count", total + *value),
            Amount::Rate(period) => ("rate", total + *value * length(row.seconds) / period),
            // A total that falls has started again.
            _ => ("running total", total + *value - if before <= *value { before } else { 0.0 }),
        };
        before = std::mem::replace(value, total);
    }
    let limit = limit.unwrap_or(MAX_COUNTED);
    ensure!(total <= limit as f64, "the counts add up to over {limit} requests: cut it to a shorter period");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(rows.len() as u64);
    for (row, so_far) in rows {
        let length = length(row.seconds);
        let draw = || Arrival { seconds: row.seconds + length * random.random::<f64>(), ..row };
        trace.arrivals.resize_with(so_far.round() as usize, draw);
    }
    trace.blur = usual;
    trace.notes.push(format!(
        "Each row has the {kind} for an interval of {usual:.0} s. Its requests are spread over it at random, so \
         shorter bursts are lost."
    ));
    Ok(())
}
