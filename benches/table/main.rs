//! Prints the cost of each row beside its peer's, and fails if one is over its bound.
//!
//! `cargo bench --features config,tower --bench table -- [ROW]...` runs the rows named, or else all of them.

mod ratios;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::process::ExitCode;

use ratios::Ratio;
use workloads::Row;

/// The median of this many runs counts. Each goes through all rows, so that a noisy spell spoils only one run of a row.
const RUNS: usize = 3;

fn main() -> ExitCode {
    if cfg!(debug_assertions) {
        eprintln!("The table needs an optimised build: cargo bench --features config,tower --bench table");
        return ExitCode::SUCCESS;
    }
    let named: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match print_table(&named) {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(missed) => eprintln!("\nTargets missed: {missed}."),
        Err(fault) => eprintln!("\nerror: {fault}"),
    }
    ExitCode::FAILURE
}

/// Gives the number of targets missed.
fn print_table(named: &[String]) -> Result<usize, String> {
    let known: Vec<&str> = workloads::ROWS.iter().map(|row| row.id).collect();
    if let Some(unknown) = named.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("there is no row {unknown:?}; the rows are {}", known.join(", ")));
    }
    let is_wanted = |row: &&Row| named.is_empty() || named.iter().any(|name| name == row.id);
    let cells: Vec<(&Row, usize)> = (workloads::ROWS.iter().filter(is_wanted))
        .flat_map(|row| (1..=row.bounds.len()).map(move |threads| (row, threads)))
        .collect();
    let mut runs = vec![Vec::new(); cells.len()];
    for run in 1..=RUNS {
        eprintln!("Run {run} of {RUNS}.");
        for (&(row, threads), runs) in cells.iter().zip(&mut runs) {
            runs.push(ratios::measure(row, threads).map_err(|fault| format!("{}: {fault}", row.id))?);
        }
    }

    println!("| Row        | Peer                 | Threads | Ours, ns | Peer, ns | Ratio | At most |");
    println!("|------------|----------------------|--------:|---------:|---------:|------:|--------:|");
    let mut missed = 0;
    for ((row, threads), mut runs) in cells.into_iter().zip(runs) {
        runs.sort_by(|a, b| a.median.total_cmp(&b.median));
        missed += usize::from(!print_row(row, threads, runs[RUNS / 2]));
    }
    Ok(missed)
}

/// Returns whether the row is within its bound.
fn print_row(row: &Row, threads: usize, ratio: Ratio) -> bool {
    let Ratio { ours, peer, median, was_disturbed } = ratio;
    let (id, name, most) = (row.id, row.peer_name, row.bounds[threads - 1]);
    let met = median <= most;
    let mark = [if met { "" } else { " MISSED" }, if was_disturbed { " (the machine was busy)" } else { "" }]
        .concat();
    println!(
        "| {id:10} | {name:20} | {threads:7} | {ours:8.1} | {peer:8.1} | {median:5.2} | {most:7.2} |{mark}"
    );
    met
}
