//! A forecast as text.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Table, presets};

use super::answer::{Answer, Row};
use crate::sim::output::table::number;
use crate::terminal::printable;

const HEADER: [&str; 10] = [
    "\nclass",
    "\npriority",
    "\noffered",
    "no limiter\nsucceeded",
    "\np50 ms",
    "\np99 ms",
    "tidegate\nsucceeded",
    "\nrefused",
    "\np50 ms",
    "\np99 ms",
];
const TEXT_COLUMNS: usize = 2;

/// What was read, and what was assumed.
pub fn write_basis(answer: &Answer<'_>, out: &mut dyn Write) -> io::Result<()> {
    let log = &answer.log;
    let sources =
        if log.sources.is_empty() { String::new() } else { format!(", with {}", log.sources.join(", ")) };
    writeln!(out, "Read {}\n  Format: {}{sources}.", log.file, log.format)?;
    let span = match log.span_seconds {
        seconds if seconds < 600.0 => format!("{seconds:.1} s"),
        seconds if seconds < 36_000.0 => format!("{:.1} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    };
    let start = log.start.as_ref().map_or(String::new(), |start| format!(", from {start}"));
    writeln!(out, "  {} requests in {span}{start}.", log.requests)?;
    if log.skipped.is_empty() {
        writeln!(out, "  No line was skipped.")?;
    }
    log.skipped.iter().try_for_each(|skipped| writeln!(out, "  {skipped}"))?;
    log.notes.iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    writeln!(out, "\nAssumed")?;
    answer.assumed.notes.iter().try_for_each(|note| writeln!(out, "  {note}"))
}

/// The medians are left out if the table is wider than the terminal's `width`.
pub fn write(answer: &Answer<'_>, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    write_basis(answer, out)?;
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(HEADER);
    for case in &answer.cases {
        table.add_row([""]).add_row([format!("{}:", case.case)]).add_rows(case.rows().iter().map(cells));
    }
    let is_squeezed = width.is_some_and(|width| {
        table.column_max_content_widths().iter().map(|content| usize::from(*content) + 1).sum::<usize>() + 4
            > width
    });
    for (index, column) in table.column_iter_mut().enumerate() {
        if is_squeezed && HEADER[index].contains("p50") {
            column.set_constraint(ColumnConstraint::Hidden);
        }
        // A wider gap sets each limiter's columns apart.
        column.set_padding((if HEADER[index].starts_with('\n') { 0 } else { 2 }, 1));
        if index >= TEXT_COLUMNS {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "\n{}\n\nA request that neither succeeded nor was refused timed out.", table.trim_fmt())?;
    answer.config.map_or(Ok(()), |config| {
        write!(
            out,
            "\nA config to start from. --print writes it alone, and --config reads it back:\n\n{config}"
        )
    })
}

fn cells(row: &Row<'_>) -> [String; HEADER.len()] {
    let Row { without, with, .. } = row;
    [
        format!("  {}", printable(row.class)),
        row.priority.to_owned(),
        with.offered.to_string(),
        number(without.percent(without.succeeded), "%"),
        number(without.p50_ms, ""),
        number(without.p99_ms, ""),
        number(with.percent(with.succeeded), "%"),
        number(with.percent(with.rejected), "%"),
        number(with.p50_ms, ""),
        number(with.p99_ms, ""),
    ]
}
