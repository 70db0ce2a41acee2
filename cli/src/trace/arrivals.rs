//! Arrivals, and how a file that does not give each one's instant still yields them.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::counts::Amount;
use super::time::FIRST_UNIX_TIME;

/// In one file, at 24 bytes each. Only counts can reach it.
const MAX_COUNTED: u64 = 50_000_000;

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
}

pub fn sort(arrivals: &mut [Arrival]) {
    arrivals.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
}

/// The clock's step, if it is so coarse that requests seem to come at one instant.
pub fn coarse_step(arrivals: &mut [Arrival], has_seconds: bool) -> Option<(f64, &'static str)> {
    sort(arrivals);
    let all_whole = |step: f64| arrivals.iter().all(|arrival| arrival.seconds % step == 0.0);
    let has_ties = arrivals.windows(2).any(|pair| pair[0].seconds == pair[1].seconds);
    let (first, last) = (arrivals.first()?.seconds, arrivals.last()?.seconds);
    let minutes = !has_seconds && first >= FIRST_UNIX_TIME && last > first && all_whole(60.0);
    (has_ties && all_whole(1.0)).then_some(if minutes { (60.0, "minute") } else { (1.0, "second") })
}

/// The requests of each row's interval, and the usual length of one.
pub fn expand(
    mut rows: Vec<(Arrival, f64)>,
    amount: Amount,
    starts_at_zero: bool,
    limit: Option<u64>,
    random: &mut Xoshiro256PlusPlus,
) -> Result<(Vec<Arrival>, f64)> {
    rows.sort_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds));
    let mut starts: Vec<f64> = rows.iter().map(|row| row.0.seconds).collect();
    starts.dedup();
    let mut gaps: Vec<f64> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_by(f64::total_cmp);
    // A low quantile, since rows for empty intervals are often left out.
    let usual = gaps.get(gaps.len() / 10).copied();
    ensure!(
        usual.is_some() || rows.is_empty(),
        "the counts are all for one time, so their interval is unknown: add the next row"
    );
    let usual = usual.unwrap_or(1.0);
    let length = |start: f64| {
        let gap = starts.get(starts.partition_point(|&other| other <= start)).map(|next| next - start);
        gap.filter(|gap| *gap < 1.5 * usual).unwrap_or(usual)
    };
    ensure!(
        amount != Amount::RunningTotal || starts_at_zero || starts.len() == rows.len(),
        "the running totals have several rows for one time: keep one series, or their sum"
    );
    let mut before = rows.first().filter(|_| !starts_at_zero).map_or(0.0, |row| row.1);
    let mut total = 0.0;
    for (row, value) in &mut rows {
        total += match amount {
            Amount::Count => *value,
            Amount::Rate(period) => *value * length(row.seconds) / period,
            // A total that falls has started again.
            Amount::RunningTotal => {
                *value
                    - Some(std::mem::replace(&mut before, *value))
                        .filter(|before| before <= value)
                        .unwrap_or(0.0)
            }
        };
        *value = total;
    }
    let limit = limit.unwrap_or(MAX_COUNTED);
    ensure!(total <= limit as f64, "the counts add up to over {limit} requests: cut it to a shorter period");
    let mut arrivals = Vec::with_capacity(total.round() as usize);
    for (row, so_far) in rows {
        let length = length(row.seconds);
        let draw = || Arrival { seconds: row.seconds + length * random.random::<f64>(), ..row };
        arrivals.resize_with(so_far.round() as usize, draw);
    }
    Ok((arrivals, usual))
}
