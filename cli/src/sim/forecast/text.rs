//! A forecast as text.

use std::io::{self, Write};

use super::answer::{Answer, shown_range};
use crate::sim::output::report::Figures;
use crate::table::{borderless, grid, number};
use crate::terminal::printable;

const HEADER: &str = "\nclass,\npriority,\noffered,  no limiter\nsucceeded,\nrange,\np99 ms,\
                      \x20 tidegate\nsucceeded,\nrange,\nrefused,wait\np99 ms,work\np99 ms";
const LEGEND: &str = "A request that neither succeeded nor was refused timed out. A range is from the fewest workers, who \
                      serve all in\norder, to the most, who serve the newest first. The rest is for the likeliest number, in order.";
const CONFIG: &str = "A config to start from. --print writes it alone, and --config reads it back:";

/// What was read, what was assumed, and whether that fits the log.
pub fn write_basis(answer: &Answer<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (log, trace) = (&answer.log, answer.log.trace);
    let sources = if trace.sources.is_empty() { "" } else { ", with " };
    writeln!(out, "Read {}\n  Format: {}{sources}{}.", log.file, trace.format, trace.sources.join(", "))?;
    let span = match log.span_seconds {
        seconds if seconds < 600.0 => format!("{seconds:.1} s"),
        seconds if seconds < 36_000.0 => format!("{:.1} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    };
    let start = log.start.as_ref().map_or(String::new(), |start| format!(", from {start}"));
    writeln!(out, "  {} requests in {span}{start}.", log.requests)?;
    let none_skipped = trace.skipped.is_empty().then(|| "No line was skipped.".into());
    none_skipped.into_iter().chain(trace.remarks()).try_for_each(|remark| writeln!(out, "  {remark}"))?;
    writeln!(out, "\nAssumed")?;
    answer.assumed.notes.iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    let verdict = match (answer.misfits.is_empty(), answer.assumed.has_durations) {
        (true, true) => "Checked: the replay of the recorded load has the log's latencies and timeouts.",
        (true, false) => "Not checked: the log has no durations to hold the replay against.",
        (false, _) => "WARNING: the model does not fit the log, so do not trust the figures below.",
    };
    writeln!(out, "\n{verdict}")?;
    answer.misfits.iter().try_for_each(|misfit| writeln!(out, "  {misfit}"))
}

pub fn write(answer: &Answer<'_>, out: &mut dyn Write) -> io::Result<()> {
    write_basis(answer, out)?;
    let mut rows: Vec<Vec<String>> = Vec::new();
    for case in &answer.cases {
        rows.extend([vec![String::new()], vec![format!("{}:", case.case)]]);
        for ((class, priority, without), (.., with)) in case.runs[0].rows().zip(case.runs[1].rows()) {
            let share = |count: u64| number(with.percent(count), "%");
            let [none, tidegate] = [without, with].map(|of: &Figures| [share(of.succeeded), shown_range(of)]);
            let [before, wait, work] =
                [without.p99_ms, with.wait_p99_ms, with.p99_ms].map(|ms| number(ms, ""));
            let labels = [format!("  {}", printable(class)), priority.into(), with.offered.to_string()];
            rows.push(
                [&labels[..], &none, &[before], &tidegate, &[share(with.rejected), wait, work]].concat(),
            );
        }
    }
    writeln!(out, "\n{}\n\n{LEGEND}", borderless(grid(HEADER.split(','), rows, 2), 1))?;
    answer.config.map_or(Ok(()), |config| write!(out, "\n{CONFIG}\n\n{config}"))
}
