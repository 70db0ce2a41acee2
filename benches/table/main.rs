//! Prints the cost of each row beside its peer's, and fails if one is over its bound.
//!
//! `cargo bench --features config,tower --bench table -- [ROW]...` runs the rows named, or else all of them.

mod ratios;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::process::ExitCode;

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
    let is_wanted = |id: &str| named.is_empty() || named.iter().any(|name| name == id);
    let mut missed = 0;

    println!("| Row        | Peer                 | Threads | Ours, ns | Peer, ns | Ratio | At most |");
    println!("|------------|----------------------|--------:|---------:|---------:|------:|--------:|");
    for row in workloads::ROWS.iter().filter(|row| is_wanted(row.id)) {
        missed += print_ratios(row)?;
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
        let mark =
            [if met { "" } else { " MISSED" }, if was_disturbed { " (the machine was busy)" } else { "" }]
                .concat();
        println!(
            "| {id:10} | {name:20} | {threads:7} | {ours:8.1} | {peer:8.1} | {median:5.2} | {most:7.2} |{mark}"
        );
        missed += usize::from(!met);
    }
    Ok(missed)
}
