//! Our cost as a share of the peer's, from rounds that alternate so that both meet the same machine.

use std::cell::Cell;

use crate::workloads::{PACED, Row, THREADS, Workload};

/// Odd, so that the median is a round that took place.
const ROUNDS: usize = 11;

/// Two of the default law's shortest ticks, so that every round pays for revoked leases.
const ROUND_NANOS: f64 = 50e6;

const WARM_UP_CALLS: u64 = 1_000_000;

/// By row, the highest ratio accepted on each number of threads.
const TARGETS: [(&str, [f64; THREADS.len()]); 8] = [
    ("admit", [0.4, 0.1]),
    ("reject", [1.25, 1.25]),
    ("limited", [1.1, 0.4]),
    ("owned", [0.6, 0.25]),
    ("classes", [0.9, 0.8]),
    ("keys", [0.6, 0.6]),
    ("keys-limited", [1.0, 1.0]),
    ("layer", [0.8, 0.5]),
];

/// Calls a second on one thread, and the highest ratio accepted. Infinity is flat out.
const PACES: [(f64, Option<f64>); 6] =
    [(1e3, None), (2e3, Some(1.0)), (1e4, None), (1e5, None), (1e6, None), (f64::INFINITY, None)];

/// Five of the default law's shortest ticks, and a hundred calls at the slowest pace.
const PACED_ROUND_SECONDS: f64 = 0.1;

/// Medians over the rounds.
pub struct Ratio {
    /// The number of threads, or the calls a second.
    pub load: String,
    /// In nanoseconds a call.
    pub ours: f64,
    pub peer: f64,
    /// Of each round's own ratio.
    pub median: f64,
    pub target: Option<f64>,
    /// Whether other programs took a core during a round.
    pub disturbed: bool,
}

pub fn measure(row: &Row) -> Result<Vec<Ratio>, String> {
    let sides = [("tidegate", (row.ours)()), (row.peer_name, (row.peer)())];
    let targets = TARGETS.iter().find(|(id, _)| *id == row.id).map(|(_, targets)| targets);
    let on_threads = |(index, threads): (usize, usize)| {
        let disturbed = Cell::new(false);
        let time = |side: usize, calls: u64| {
            let (name, workload) = &sides[side];
            nanos_per_call(workload, threads, calls, &disturbed).map_err(|fault| format!("{name}: {fault}"))
        };
        let calls =
            [time(0, WARM_UP_CALLS)?, time(1, WARM_UP_CALLS)?].map(|nanos| (ROUND_NANOS / nanos) as u64);
        let ratio = compare(threads.to_string(), |side| time(side, calls[side]))?;
        Ok(Ratio { target: targets.map(|targets| targets[index]), disturbed: disturbed.get(), ..ratio })
    };
    THREADS.into_iter().enumerate().map(on_threads).collect()
}

pub fn measure_paced() -> Result<Vec<Ratio>, String> {
    let at_pace = |(rate, target): (f64, Option<f64>)| {
        let (sides, disturbed) = ([(PACED.ours)(), (PACED.peer)()], Cell::new(false));
        let time = |side: usize| match rate {
            f64::INFINITY => nanos_per_call(&sides[side], 1, WARM_UP_CALLS, &disturbed),
            _ => sides[side].run_paced((rate * PACED_ROUND_SECONDS) as u64, rate),
        };
        let _warm = (time(0)?, time(1)?);
        let ratio = compare(if rate.is_finite() { rate.to_string() } else { "flat out".to_owned() }, time)?;
        Ok(Ratio { target, disturbed: disturbed.get(), ..ratio })
    };
    PACES.into_iter().map(at_pace).collect()
}

/// `time` measures side 0, which is ours, or side 1.
fn compare(load: String, time: impl Fn(usize) -> Result<f64, String>) -> Result<Ratio, String> {
    let mut rounds = [[0.0; 2]; ROUNDS];
    for (number, round) in rounds.iter_mut().enumerate() {
        for side in [number % 2, 1 - number % 2] {
            round[side] = time(side)?;
        }
    }
    Ok(Ratio {
        load,
        ours: median(rounds.map(|[ours, _]| ours)),
        peer: median(rounds.map(|[_, peer]| peer)),
        median: median(rounds.map(|[ours, peer]| ours / peer)),
        target: None,
        disturbed: false,
    })
}

/// Sets `disturbed` if no attempt had its cores to itself.
fn nanos_per_call(
    workload: &Workload,
    threads: usize,
    calls: u64,
    disturbed: &Cell<bool>,
) -> Result<f64, String> {
    let tally = workload.run(threads, calls)?;
    disturbed.set(disturbed.get() || tally.was_disturbed());
    Ok(tally.nanos_per_call())
}

fn median(mut values: [f64; ROUNDS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[ROUNDS / 2]
}
