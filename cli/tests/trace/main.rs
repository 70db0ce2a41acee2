//! The readers of recorded traffic, on files as servers, databases and spreadsheets write them.

mod counts;
mod files;
mod logs;
mod tables;

use tidegate_cli::trace::{self, Options, Trace};

/// 2024-02-21 15:30:05 UTC.
const MOMENT: f64 = 1_708_529_405.0;

/// The trace, and `METHOD PATH` of each line that held requests.
fn read_with(bytes: impl AsRef<[u8]>, options: &Options) -> Result<(Trace, Vec<String>), String> {
    let mut requests = Vec::new();
    let trace = trace::read(bytes.as_ref(), options, &mut |method, path| {
        requests.push(format!("{method} {path}"));
        0
    });
    Ok((trace.map_err(|error| format!("{error:#}"))?, requests))
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace, String> {
    read_with(bytes, &Options::default()).map(|(trace, _)| trace)
}

#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes).err().expect("it was read")
}

fn times(trace: &Trace) -> Vec<f64> {
    trace.arrivals.iter().map(|arrival| arrival.seconds).collect()
}
