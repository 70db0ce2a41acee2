//! The W3C extended format of IIS and CloudFront, in which a `#Fields:` line names the fields below it.

use anyhow::Result;

use super::lines::Lines;
use super::options::{NO_COLUMN, Options, Stamp};
use super::record::{Entry, Layout, Recorder, Router};
use super::servers::{read_duration, read_time};
use super::time::Unit;

const NAME: &str = "IIS (W3C)";
const FIELDS: &str = "#Fields:";

pub fn is_w3c(head: &str) -> bool {
    head.split(['\n', '\r'])
        .any(|line| line.starts_with(FIELDS) && line.contains(" date") && line.contains(" time"))
}

pub fn read<'a>(mut lines: Lines<'_>, options: &Options, router: Router<'a>) -> Result<Recorder<'a>> {
    options.refuse_columns(NAME, false)?;
    let wants_durations = options.duration_column.as_deref() != Some(NO_COLUMN);
    let mut recorder =
        Recorder::new(Layout::of_log(NAME, options.time_is.unwrap_or(Stamp::Response), None), router);
    let mut names: Vec<String> = Vec::new();
    while let Some((line, text)) = lines.next_line()? {
        if let Some(list) = text.strip_prefix(FIELDS) {
            names = list.split_whitespace().map(str::to_lowercase).collect();
        }
        let fields: Vec<&str> = text.split_ascii_whitespace().collect();
        if fields.first().is_none_or(|first| first.starts_with('#')) {
            continue;
        }
        if fields.len() != names.len() {
            recorder.skip(line, "its fields are not those of the #Fields line");
            continue;
        }
        let field =
            |name: &str| names.iter().position(|known| known == name).map_or("", |place| fields[place]);
        let Some(time) = read_time(&format!("{} {}", field("date"), field("time"))) else {
            recorder.skip(line, "the time cannot be read");
            continue;
        };
        // IIS writes whole milliseconds, and CloudFront seconds.
        let usual = if field("time-taken").contains('.') { Unit::Seconds } else { Unit::Milliseconds };
        let took = wants_durations
            .then(|| read_duration(field("time-taken"), options.duration_unit.unwrap_or(usual)));
        let (method, target) = (field("cs-method"), field("cs-uri-stem"));
        recorder.add(Entry { line, time, took, cost: None, amount: None, method, target })?;
    }
    Ok(recorder)
}
