//! Our cost as a share of the peer's, from rounds that alternate so that both meet the same machine.

use std::time::{Duration, Instant};

use crate::workloads::{Row, Workload};

/// Odd, so that the median is a round that took place.
const ROUNDS: usize = 15;

/// Two of the default law's shortest ticks, so that every round pays for revoked leases.
const ROUND: Duration = Duration::from_millis(50);

/// Medians over the rounds.
#[derive(Clone, Copy)]
pub struct Ratio {
    /// In nanoseconds a call.
    pub ours: f64,
    pub peer: f64,
    /// Of each round's own ratio.
    pub median: f64,
    /// Whether other programs took a core during most rounds.
    pub was_disturbed: bool,
}

pub fn measure(row: &Row, threads: usize) -> Result<Ratio, String> {
    let sides = row.sides();
    let named = |side: usize| {
        let name = sides[side].0;
        move |fault: String| format!("{name}: {fault}")
    };
    let warm_up = |side: usize| calls_in_a_round(&sides[side].1, threads).map_err(named(side));
    let calls = [warm_up(0)?, warm_up(1)?];
    let (mut rounds, mut disturbed) = ([[0.0; 2]; ROUNDS], 0);
    for (number, round) in rounds.iter_mut().enumerate() {
        for side in [number % 2, 1 - number % 2] {
            let tally = sides[side].1.run(threads, calls[side]).map_err(named(side))?;
            round[side] = tally.nanos_per_call();
            disturbed += usize::from(tally.was_disturbed);
        }
    }
    Ok(Ratio {
        ours: median(rounds.map(|[ours, _]| ours)),
        peer: median(rounds.map(|[_, peer]| peer)),
        median: median(rounds.map(|[ours, peer]| ours / peer)),
        was_disturbed: disturbed > ROUNDS / 2,
    })
}

/// Doubles a run until it lasts a round, which also warms the workload up.
fn calls_in_a_round(workload: &Workload, threads: usize) -> Result<u64, String> {
    let mut calls = 256;
    loop {
        let started = Instant::now();
        workload.run(threads, calls)?;
        let rounds = started.elapsed().div_duration_f64(ROUND);
        if rounds >= 1.0 {
            return Ok(((calls as f64 / rounds) as u64).max(256));
        }
        calls *= 2;
    }
}

fn median(mut values: [f64; ROUNDS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[ROUNDS / 2]
}
