//! JSON lines. Each field is a column, and nested ones have names such as `request.uri`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::value::RawValue;

use super::columns::Columns;
use super::lines::Lines;
use super::options::Options;
use super::producers::JSON;
use super::record::{Recorder, Router};
use super::sample::{Row, Sample};

/// Of nesting, and of names in the sample. Both bound the work on a line.
const MAX_DEPTH: usize = 4;
const MAX_FIELDS: usize = 1000;
/// More than a table's, since a server logs other things as it starts.
const SAMPLE_LINES: usize = 500;

pub fn is_json(head: &str) -> bool {
    let opens_object = |line: &str| line.trim_start_matches(['[', ' ', '\t']).starts_with('{');
    head.split(['\n', '\r'])
        .take(SAMPLE_LINES)
        .filter(|line| !line.trim().is_empty())
        .take(10)
        .any(opens_object)
}

pub fn read<'a>(
    head: &str,
    mut lines: Lines<'_>,
    options: &Options,
    router: Router<'a>,
) -> Result<Recorder<'a>> {
    let is_array = head.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    let (mut names, mut body) = (Vec::<String>::new(), Vec::new());
    for (line, text) in (1..).zip(head.replace("\r\n", "\n").split(['\n', '\r'])).take(SAMPLE_LINES) {
        let mut cells = Vec::new();
        let parsed = flatten(text, &mut String::new(), &|_| true, &mut |name, value| {
            let column = names.iter().position(|known| known == name).unwrap_or(names.len());
            if column < MAX_FIELDS {
                names.resize(names.len().max(column + 1), name.to_owned());
                cells.resize(names.len(), String::new());
                cells[column] = value;
            }
        });
        body.extend(parsed.ok().map(|()| Row { line, cells }));
    }
    ensure!(
        !is_array && !body.is_empty(),
        "expected one whole JSON object on each line: convert it with `jq -c .`, or `jq -c '.[]'` for an array"
    );
    let (header, width) = (Row { line: body[0].line, cells: names.clone() }, names.len());
    let mut columns = Columns::find(Sample { header, body, width, ..Sample::default() }, &JSON, options)?;
    let used: Vec<(&str, usize)> =
        columns.used().into_iter().map(|column| (&*names[column], column)).collect();
    let is_wanted = |name: &str| used.iter().any(|(wanted, _)| wanted.starts_with(name));

    let mut recorder = Recorder::new(columns.layout.clone(), router);
    let mut row = Row { line: 0, cells: vec![String::new(); width] };
    while let Some((line, text)) = lines.next_line()? {
        row.line = line;
        used.iter().for_each(|&(_, column)| row.cells[column].clear());
        let parsed = flatten(&text, &mut String::with_capacity(64), &is_wanted, &mut |name, value| {
            if let Some(&(_, column)) = used.iter().find(|(wanted, _)| *wanted == name) {
                row.cells[column] = value;
            }
        });
        match parsed {
            Err(_) if text.trim().is_empty() => {}
            Err(_) => recorder.skip(line, "not a whole JSON object"),
            Ok(()) if row.cell(columns.time).is_empty() => recorder.skip(line, "no time"),
            Ok(()) => columns.read(&row, &mut recorder)?,
        }
    }
    Ok(recorder)
}

/// Borrowed unless it has an escape.
#[derive(serde::Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Gives `found` the name and the text of each wanted field of `object`. `name` starts as the object's own.
fn flatten(
    object: &str,
    name: &mut String,
    is_wanted: &dyn Fn(&str) -> bool,
    found: &mut dyn FnMut(&str, String),
) -> serde_json::Result<()> {
    let fields: BTreeMap<Key<'_>, &RawValue> = serde_json::from_str(object.trim_start_matches('\u{feff}'))?;
    let prefix = name.len();
    for (key, value) in fields {
        name.truncate(prefix);
        name.push_str(&key.0);
        match value.get() {
            text if text == "null" || !is_wanted(name) => {}
            text if text.starts_with('"') => {
                found(name, serde_json::from_str::<String>(text)?.trim().to_owned())
            }
            text if text.starts_with('{') && name.matches('.').count() < MAX_DEPTH => {
                name.push('.');
                flatten(text, name, is_wanted, found)?;
            }
            text => found(name, text.to_owned()),
        }
    }
    Ok(())
}
