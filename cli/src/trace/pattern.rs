//! A layout that the user describes with a regular expression. Each named group is a column.

use anyhow::{Context, Result, anyhow};
use regex::bytes::Regex;
use regex::regex;

use super::lines::{Line, Source};
use super::options::Options;
use super::producers::PATTERN;
use super::record::{Router, Trace};
use super::sample::{Row, SAMPLE_ROWS, Sample};
use super::table::Table;

/// The refusal of a log that no reader knows.
pub fn unknown_layout(head: &[Line]) -> anyhow::Error {
    let has_request = |(_, text): &Line| regex!(r#"\b(GET|POST|PUT|HEAD)\b|(^|[\s"=:,;])/"#).is_match(text);
    let cause = match head.iter().any(has_request) {
        true => "the layout of this log is not known",
        false => "its first lines show no HTTP request, and their layout is not known",
    };
    anyhow!(
        "{cause}. Describe a request's line with a regular expression, as in --pattern '^(?<time>\\S+) \
         (?<method>\\S+) (?<path>\\S+) (?<status>\\d+) (?<duration_ms>\\S+)'. If it is a table with a row for \
         each request, give it a header, or pass --time-column and the other columns"
    )
}

pub fn read(
    pattern: &Regex,
    head: &[Line],
    lines: Source<'_>,
    options: &Options,
    router: Router<'_>,
) -> Result<Trace> {
    let names: Vec<String> = pattern.capture_names().flatten().map(String::from).collect();
    let row = |(line, text): &Line| {
        let found = pattern.captures(text.as_bytes())?;
        let cell = |name: &String| Some(text.get(found.name(name)?.range())?.trim().to_owned());
        Some(Row { line: *line, cells: names.iter().map(|name| cell(name).unwrap_or_default()).collect() })
    };
    let body: Vec<Row> = head.iter().filter_map(row).take(SAMPLE_ROWS).collect();
    let first =
        body.first().with_context(|| format!("--pattern matches none of the first {} lines", head.len()))?;
    let header = Row { line: first.line, cells: names.clone() };
    let sample = Sample { header, body, width: names.len(), ..Sample::default() };
    let mut table = Table::new(sample, &PATTERN, options)?;
    while let Some(line) = lines.next().transpose()? {
        match row(&line) {
            Some(row) => table.add(&row, router)?,
            None if line.1.trim().is_empty() => {}
            None => table.trace.skip(line.0, "--pattern does not match"),
        }
    }
    table.finish()
}
