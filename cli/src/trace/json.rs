//! JSON lines. Each field is a column, and nested ones have names such as `request.uri`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::value::RawValue;

use super::columns::Columns;
use super::lines::{Line, Source};
use super::options::Options;
use super::producers::JSON;
use super::record::{Router, Trace};
use super::sample::{Row, Sample};
use super::table::Table;

/// Of nesting, and of names in the sample. Both bound the work on a line.
const MAX_DEPTH: usize = 4;
const MAX_FIELDS: usize = 1000;
/// More than a table's, since a server logs other things as it starts.
const SAMPLE_LINES: usize = 500;

type Fields = BTreeMap<String, String>;

pub fn is_json(head: &[Line]) -> bool {
    let texts = head.iter().map(|(_, text)| text.trim_start_matches(['[', ' ', '\t']));
    texts.filter(|text| !text.is_empty()).take(10).any(|text| text.starts_with('{'))
}

pub fn read(head: &[Line], lines: Source<'_>, options: &Options, router: Router<'_>) -> Result<Trace> {
    let start: String = head.iter().flat_map(|(_, text)| text.split_whitespace()).take(2).collect();
    let parse = |(line, text): &Line| Some((*line, flatten(text, "", &|_| true).ok()?));
    let objects: Vec<(u64, Fields)> = head.iter().take(SAMPLE_LINES).filter_map(parse).collect();
    ensure!(
        !start.starts_with("[{") && !objects.is_empty(),
        "expected one whole JSON object on each line: convert it with `jq -c .`, or `jq -c '.[]'` for an array"
    );
    let names: BTreeSet<&String> = objects.iter().flat_map(|(_, fields)| fields.keys()).collect();
    let names: Vec<String> = names.into_iter().take(MAX_FIELDS).cloned().collect();
    let cells =
        |fields: &Fields| names.iter().map(|name| fields.get(name).cloned().unwrap_or_default()).collect();
    let body = objects.iter().map(|(line, fields)| Row { line: *line, cells: cells(fields) }).collect();
    let header = Row { line: objects[0].0, cells: names.clone() };
    let mut table =
        Table::new(Sample { header, body, width: names.len(), ..Sample::default() }, &JSON, options)?;

    let Columns { time, date, method, path, duration, cost, counts, .. } = table.columns;
    let only = table.only.as_ref().map(|only| only.0);
    let used = [Some(time), date, method, path, duration, cost, counts.map(|counts| counts.0), only];
    let is_wanted = |name: &str| used.iter().flatten().any(|&column| names[column].starts_with(name));
    let mut row = Row { line: 0, cells: vec![String::new(); names.len()] };
    while let Some((line, text)) = lines.next().transpose()? {
        match flatten(&text, "", &is_wanted) {
            Err(_) if text.trim().is_empty() => {}
            Err(_) => table.trace.skip(line, "not a whole JSON object"),
            Ok(fields) if fields.get(&names[time]).is_none_or(String::is_empty) => {
                table.trace.skip(line, "no time")
            }
            Ok(fields) => {
                row.line = line;
                for &column in used.iter().flatten() {
                    fields.get(&names[column]).map_or("", String::as_str).clone_into(&mut row.cells[column]);
                }
                table.add(&row, router)?;
            }
        }
    }
    table.finish()
}

/// Borrowed unless it has an escape.
#[derive(serde::Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text of each wanted field of `object`. The others are only skimmed, which is most of a line.
fn flatten(object: &str, prefix: &str, is_wanted: &dyn Fn(&str) -> bool) -> serde_json::Result<Fields> {
    let members: BTreeMap<Key<'_>, &RawValue> = serde_json::from_str(object.trim_start_matches('\u{feff}'))?;
    let mut fields = Fields::new();
    for (key, value) in members {
        let (name, text) = ([prefix, &key.0].concat(), value.get());
        if text == "null" || !is_wanted(&name) {
            continue;
        } else if text.starts_with('{') && name.matches('.').count() < MAX_DEPTH {
            fields.extend(flatten(text, &(name + "."), is_wanted)?);
        } else if text.starts_with('"') {
            fields.insert(name, serde_json::from_str::<String>(text)?.trim().to_owned());
        } else {
            fields.insert(name, text.to_owned());
        }
    }
    Ok(fields)
}
