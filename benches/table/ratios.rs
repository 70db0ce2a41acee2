//! Our cost as a share of the peer's, from rounds that alternate so that both meet the same machine.

use crate::workloads::{Row, THREADS, Workload};

/// Odd, so that the median is a round that took place.
const ROUNDS: usize = 11;

/// Two of the default law's shortest ticks, so that every round pays for revoked leases.
const ROUND_NANOS: f64 = 50e6;

const WARM_UP_CALLS: u64 = 1_000_000;

/// A thread that loses its core for a moment spoils a round's rate. A faulty limiter spoils them all.
const ATTEMPTS: usize = 3;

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
}

pub fn measure(row: &Row) -> Result<Vec<Ratio>, String> {
    let sides = [("tidegate", (row.ours)()), (row.peer_name, (row.peer)())];
    let targets = TARGETS.iter().find(|(id, _)| *id == row.id).map(|(_, targets)| targets);
    let on_threads = |(index, threads): (usize, usize)| {
        let time = |side: usize, calls: u64| {
            let (name, workload) = &sides[side];
            nanos_per_call(workload, threads, calls).map_err(|fault| format!("{name}: {fault}"))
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
        })
    };
    THREADS.into_iter().enumerate().map(on_threads).collect()
}

fn nanos_per_call(workload: &Workload, threads: usize, calls: u64) -> Result<f64, String> {
    let run = || workload.run(threads, calls);
    (1..ATTEMPTS).fold(run(), |tally, _| tally.or_else(|_| run())).map(|tally| tally.nanos_per_call())
}

fn median(mut values: [f64; ROUNDS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[ROUNDS / 2]
}
