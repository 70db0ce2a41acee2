//! Our cost as a share of the peer's, from rounds that alternate so that both meet the same machine.

use std::cell::Cell;

use crate::workloads::{Row, THREADS, Workload};

/// Odd, so that the median is a round that took place.
const ROUNDS: usize = 11;

/// Two of the default law's shortest ticks, so that every round pays for revoked leases.
const ROUND_NANOS: f64 = 50e6;

const WARM_UP_CALLS: u64 = 1_000_000;

/// By row, the highest ratio accepted on each number of threads. The other rows are only reported.
const TARGETS: [(&str, [f64; THREADS.len()]); 4] =
    [("admit", [0.4, 0.1]), ("reject", [1.25, 1.25]), ("limited", [1.1, 0.4]), ("ordinary", [1.25, 0.6])];

/// Medians over the rounds.
pub struct Ratio {
    pub threads: usize,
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
        let mut rounds = [[0.0; 2]; ROUNDS];
        for (number, round) in rounds.iter_mut().enumerate() {
            for side in [number % 2, 1 - number % 2] {
                round[side] = time(side, calls[side])?;
            }
        }
        Ok(Ratio {
            threads,
            ours: median(rounds.map(|[ours, _]| ours)),
            peer: median(rounds.map(|[_, peer]| peer)),
            median: median(rounds.map(|[ours, peer]| ours / peer)),
            target: targets.map(|targets| targets[index]),
            disturbed: disturbed.get(),
        })
    };
    THREADS.into_iter().enumerate().map(on_threads).collect()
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
