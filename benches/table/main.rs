//! Prints every speed and memory figure beside its target, and fails if one is missed.
//!
//! `cargo bench --features config,tower --bench table -- [ROW]...` runs the rows named, or else all of them.

mod footprint;
mod ratios;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::alloc::System;
use std::process::ExitCode;

use cap::Cap;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// A figure that has no peer.
struct Figure {
    what: &'static str,
    measured: String,
    target: &'static str,
    met: bool,
}

/// An error says that a row did not measure what it claims.
type Figures = Result<Vec<Figure>, String>;

type Measure = fn() -> Figures;

const FIGURE_ROWS: [(&str, Measure); 2] =
    [("memory", footprint::memory), ("thread", footprint::congestion_thread)];

fn main() -> ExitCode {
    if cfg!(debug_assertions) {
        eprintln!("The table needs an optimised build: cargo bench --features config,tower --bench table");
        return ExitCode::SUCCESS;
    }
    let named: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match print_tables(&named) {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(missed) => eprintln!("\nTargets missed: {missed}."),
        Err(fault) => eprintln!("\nerror: {fault}"),
    }
    ExitCode::FAILURE
}

/// Gives the number of targets missed.
fn print_tables(named: &[String]) -> Result<usize, String> {
    let known: Vec<&str> =
        workloads::ROWS.iter().map(|row| row.id).chain(FIGURE_ROWS.map(|row| row.0)).collect();
    if let Some(unknown) = named.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("there is no row {unknown:?}; the rows are {}", known.join(", ")));
    }
    let is_wanted = |id: &str| named.is_empty() || named.iter().any(|name| name == id);
    let mut missed = 0;

    println!("| Row        | Peer                 | Threads | Ours, ns | Peer, ns | Ratio | At most |");
    println!("|------------|----------------------|--------:|---------:|---------:|------:|--------:|");
    for row in workloads::ROWS.iter().filter(|row| is_wanted(row.id)) {
        missed += print_ratios(row)?;
    }

    println!("\n| {:50} | {:>13} | {:>15} |", "Figure", "Measured", "Target");
    println!("|{:-<52}|{:->15}|{:->17}|", "", ":", ":");
    for (id, measure) in FIGURE_ROWS.into_iter().filter(|row| is_wanted(row.0)) {
        for Figure { what, measured, target, met } in measure().map_err(|fault| format!("{id}: {fault}"))? {
            println!("| {what:50} | {measured:>13} | {target:>15} |{}", mark(met));
            missed += usize::from(!met);
        }
    }
    Ok(missed)
}

/// Gives the number of targets missed.
fn print_ratios(row: &workloads::Row) -> Result<usize, String> {
    let (id, name, mut missed) = (row.id, row.peer_name, 0);
    for (threads, &most) in (1..).zip(row.bounds) {
        let ratio = ratios::measure(row, threads).map_err(|fault| format!("{id}: {fault}"))?;
        let ratios::Ratio { ours, peer, median, was_disturbed } = ratio;
        let met = median <= most;
        let mark = [mark(met), if was_disturbed { " (the machine was busy)" } else { "" }].concat();
        println!(
            "| {id:10} | {name:20} | {threads:7} | {ours:8.1} | {peer:8.1} | {median:5.2} | {most:7.1} |{mark}"
        );
        missed += usize::from(!met);
    }
    Ok(missed)
}

fn mark(met: bool) -> &'static str {
    if met { "" } else { " MISSED" }
}
