//! A plan from recorded arrivals.

use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::ensure;
use tidegate::Priority;

use super::plan::{DEADLINE, Phase, Plan, Request, SERVICE_TIME};
use crate::terminal::shown;
use crate::trace::{self, Arrival, Command, Options};

/// In all traces together.
const MAX_ARRIVALS: u64 = 10_000_000;

/// A longer replay is a forgotten `--speed`, or times in the wrong unit.
const MAX_SECONDS: f64 = 24.0 * 3600.0;

/// Callers waiting at once: 50,000 requests a second, past what the generator can send on time.
const MAX_WAITING: usize = 20_000;

/// Recordings further apart than this, in seconds, were not made together.
const MAX_GAP: f64 = 3600.0;

/// The value of `--trace`.
#[derive(Clone)]
pub struct Trace {
    class: Priority,
    path: PathBuf,
}

impl FromStr for Trace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (class, path) = text
            .split_once('=')
            .filter(|(_, path)| !path.is_empty())
            .ok_or("expected a priority and a file, as in critical=checkout.csv")?;
        Ok(Self { class: class.trim().parse().map_err(|error| format!("{error}"))?, path: expand_home(path) })
    }
}

/// A shell may leave the tilde alone after `=`.
fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

pub fn parse_speed(text: &str) -> Result<f64, &'static str> {
    let speed = text.strip_suffix('x').unwrap_or(text).parse().ok();
    speed
        .filter(|speed: &f64| speed.is_finite() && *speed > 0.0)
        .ok_or("expected a number above 0, such as 60")
}

pub fn plan(traces: &[Trace], speed: f64, workers: u32) -> anyhow::Result<Plan> {
    let options = Options { command: Command::Demo, max_counted: Some(MAX_ARRIVALS), ..Options::default() };
    let (mut recordings, mut held) = (Vec::new(), 0);
    for trace in traces {
        let read = trace::open(&trace.path, &options, &mut |_, _| 0)?;
        for remark in read.remarks() {
            let _ = writeln!(io::stderr(), "note: {}: {remark}", shown(&trace.path));
        }
        held += read.arrivals.len() as u64;
        ensure!(held <= MAX_ARRIVALS, "the traces have over {MAX_ARRIVALS} arrivals: cut them shorter");
        recordings.push((read.span(), trace.class, read.arrivals));
    }
    recordings.sort_by(|a, b| a.0.start.total_cmp(&b.0.start));

    let (mut requests, mut origin, mut covered) = (Vec::new(), recordings[0].0.start, recordings[0].0.end);
    for (span, class, arrivals) in recordings {
        if span.start > covered + MAX_GAP {
            origin = span.start;
            let note = "begins over an hour after the others end, so it is moved to the start";
            let _ = writeln!(io::stderr(), "note: the {class} trace {note}");
        }
        covered = covered.max(span.end);
        let span = span.end - origin;
        ensure!(
            span / speed <= MAX_SECONDS,
            "the {class} trace spans {span:.0} s, and a replay may last a day: raise --speed to {} or more, or name \
             the unit of its times, as in time_ms",
            (span / MAX_SECONDS).ceil()
        );
        let at = |arrival: &Arrival| Duration::from_secs_f64((arrival.seconds - origin) / speed);
        requests.extend(arrivals.iter().map(|arrival| Request { at: at(arrival), class }));
    }

    let end = requests.iter().map(|request| request.at).max().unwrap_or_default() + SERVICE_TIME;
    let plan = Plan::new(vec![Phase { name: "trace", start: Duration::ZERO, end, workers }], requests);
    ensure!(
        plan.requests().windows(MAX_WAITING + 1).all(|burst| burst[MAX_WAITING].at - burst[0].at >= DEADLINE),
        "at speed {speed}, more than {MAX_WAITING} requests arrive within {DEADLINE:?}: lower --speed"
    );
    Ok(plan)
}
