//! JSON lines. Each field is a column, and nested ones have names such as `request.uri`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::value::RawValue;

use super::lines::{Line, Source};
use super::options::{Command, Options};
use super::pattern::unknown_layout;
use super::producers::JSON;
use super::record::{Router, Trace};
use super::sample::{Row, Sample};
use super::table::Table;

/// Of nesting, and of names in the sample. Both bound the work on a line.
const MAX_DEPTH: usize = 4;
const MAX_FIELDS: usize = 1000;
/// More than a table's, since a server logs other things as it starts.
const SAMPLE_LINES: usize = 500;

pub fn is_json(head: &[Line]) -> bool {
    let texts = head.iter().map(|(_, text)| text.trim_start_matches(['[', ' ', '\t']));
    texts.filter(|text| !text.is_empty()).take(10).any(|text| text.starts_with('{'))
}

pub fn read(head: &[Line], lines: Source<'_>, options: &Options, router: Router<'_>) -> Result<Trace> {
    let start: String = head.iter().flat_map(|(_, text)| text.split_whitespace()).take(2).collect();
    let (mut names, mut body) = (Vec::<String>::new(), Vec::new());
    for (line, text) in head.iter().take(SAMPLE_LINES) {
        let mut row = Row { line: *line, cells: Vec::new() };
        let parsed = flatten(text, &mut String::new(), &|_| true, &mut |name, value| {
            let column = names.iter().position(|known| known == name).unwrap_or(names.len());
            if column < MAX_FIELDS {
                names.resize(names.len().max(column + 1), name.to_owned());
                row.cells.resize(names.len(), String::new());
                row.cells[column] = value.to_owned();
            }
        });
        body.extend(parsed.map(|()| row));
    }
    ensure!(
        !start.starts_with("[{") && !body.is_empty(),
        "expected one whole JSON object on each line: convert it with `jq -c .`, or `jq -c '.[]'` for an array"
    );
    let header = Row { line: body[0].line, cells: names.clone() };
    let sample = Sample { header, body, width: names.len(), ..Sample::default() };
    let has_messages = !sample.like("msg message log").is_empty();
    let mut table = Table::new(sample, &JSON, options)?;
    let (time, mut used) = (table.columns.time, table.columns.used());
    let is_asked = options.time_column.is_some() || options.command != Command::Log;
    // With only a time to go by, every message would count as a request.
    ensure!(!has_messages || used.len() > 1 || is_asked, unknown_layout(head));

    used.extend(table.only.map(|only| only.0).into_iter().chain(table.label));
    let is_wanted = |name: &str| used.iter().any(|&column| names[column].starts_with(name));
    let mut row = Row { line: 0, cells: vec![String::new(); names.len()] };
    while let Some((line, text)) = lines.next().transpose()? {
        row.line = line;
        used.iter().for_each(|&column| row.cells[column].clear());
        let parsed = flatten(&text, &mut String::with_capacity(64), &is_wanted, &mut |name, value| {
            if let Some(&column) = used.iter().find(|&&column| names[column] == name) {
                value.clone_into(&mut row.cells[column]);
            }
        });
        match parsed {
            Err(_) if text.trim().is_empty() => {}
            Err(_) => table.trace.skip(line, "not a whole JSON object"),
            Ok(()) if row.cell(time).is_empty() => table.trace.skip(line, "no time"),
            Ok(()) => table.add(&row, router)?,
        }
    }
    table.finish()
}

/// Borrowed unless it has an escape.
#[derive(serde::Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Gives `found` the name and the text of each wanted field of `object`. `name` starts as the object's own.
fn flatten(
    object: &str,
    name: &mut String,
    is_wanted: &dyn Fn(&str) -> bool,
    found: &mut dyn FnMut(&str, &str),
) -> serde_json::Result<()> {
    let fields: BTreeMap<Text<'_>, &RawValue> = serde_json::from_str(object.trim_start_matches('\u{feff}'))?;
    let prefix = name.len();
    for (key, value) in fields {
        name.truncate(prefix);
        name.push_str(&key.0);
        match value.get() {
            text if text == "null" || !is_wanted(name) => {}
            text if text.starts_with('"') => found(name, serde_json::from_str::<Text<'_>>(text)?.0.trim()),
            text if text.starts_with('{') && name.matches('.').count() < MAX_DEPTH => {
                name.push('.');
                flatten(text, name, is_wanted, found)?;
            }
            text => found(name, text),
        }
    }
    Ok(())
}
