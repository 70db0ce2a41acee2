//! The W3C extended format of IIS and CloudFront, in which a `#Fields:` line names the fields below it.

use anyhow::Result;

use super::lines::{Line, Source};
use super::notation::Notation;
use super::options::{Options, Stamp};
use super::record::{Arrival, OWN_ANSWER, Router, Trace, path_of, status_of};
use super::time::{Unit, read_duration, read_instant};

pub fn is_w3c(head: &[Line]) -> bool {
    head.iter()
        .any(|(_, text)| text.starts_with("#Fields:") && text.contains(" date") && text.contains(" time"))
}

pub fn read(lines: Source<'_>, options: &Options, router: Router<'_>) -> Result<Trace> {
    let (mut trace, mut names) = (Trace { format: "IIS (W3C)", ..Trace::default() }, Vec::new());
    options.refuse_columns(trace.format, false)?;
    while let Some((line, text)) = lines.next().transpose()? {
        let fields: Vec<&str> = text.split_ascii_whitespace().collect();
        let field =
            |name: &str| names.iter().zip(&fields).find(|pair| pair.0 == name).map_or("", |pair| pair.1);
        if let Some(list) = text.strip_prefix("#Fields:") {
            names = list.split_whitespace().map(str::to_lowercase).collect();
        } else if fields.first().is_none_or(|first| first.starts_with('#')) {
            continue;
        } else if fields.len() != names.len() {
            trace.skip(line, "its fields are not those of the #Fields line");
        } else if ["Hit", "Redirect"].contains(&field("x-edge-result-type")) {
            trace.skip(line, OWN_ANSWER);
        } else if let Some(seconds) = read_instant(&[field("date"), " ", field("time")].concat()) {
            let took = if options.wants_durations() { field("time-taken") } else { "" };
            // IIS writes whole milliseconds, and CloudFront seconds.
            let usual = if took.contains('.') { Unit::Seconds } else { Unit::Milliseconds };
            let took = read_duration(took, options.duration_unit.or(Some(usual)), &mut Notation::default());
            let route = router(field("cs-method"), path_of(field("cs-uri-stem")));
            match status_of(field("sc-status")) {
                Ok(status) => trace.arrivals.push(Arrival { status, ..Arrival::new(seconds, took, route) }),
                Err(reason) => trace.skip(line, reason),
            }
        } else {
            trace.skip(line, "the time cannot be read");
        }
    }
    trace.spread(false, options);
    trace.finish(options.time_is.unwrap_or(Stamp::Response))
}
