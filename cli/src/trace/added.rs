//! The duration that a user has added to the common log format.

use anyhow::{Result, bail};
use regex::regex;

use super::names::quoted;
use super::notation::Notation;
use super::options::{Command, Options, Stamp};
use super::sample::{SAMPLE_ROWS, most_common};
use super::time::{Unit, read_length};

#[derive(Clone, Copy, PartialEq)]
pub struct Added {
    /// Among the line's fields, from 0.
    pub place: usize,
    pub unit: Unit,
    pub stamp: Stamp,
}

impl Added {
    pub fn value(self, line: &str) -> &str {
        fields(line).nth(self.place).map_or("", |field| name_and_value(field).1)
    }
}

/// What stands between blanks, outside quotes and brackets.
fn fields(line: &str) -> impl Iterator<Item = &str> {
    let (mut closer, mut before) = (None, ' ');
    let ends_field = move |c: char| {
        closer = match (closer, before, c) {
            (None, _, '"') => Some('"'),
            (None, ' ' | '\t', '[') => Some(']'),
            _ => closer.filter(|&closer| c != closer || before == '\\'),
        };
        // An escaped backslash escapes nothing.
        before = if before == '\\' { '_' } else { c };
        closer.is_none() && matches!(c, ' ' | '\t')
    };
    line.split(ends_field).filter(|field| !field.is_empty())
}

/// The name and the value of `rt=0.025`, or the value of `"0.025"`.
fn name_and_value(field: &str) -> (&str, &str) {
    let (name, value) = field.split_once('=').filter(|_| !field.starts_with('"')).unwrap_or(("", field));
    (name, value.trim_matches(['"', ',']))
}

/// nginx writes seconds with three decimals, when it has answered. Apache and Traefik write the arrival.
pub fn find<'a>(requests: impl Iterator<Item = &'a str>, options: &Options) -> Result<Option<Added>> {
    let given = options.duration_column.as_deref();
    let (mut votes, mut whole_number, mut lines) = (Vec::new(), None, 0);
    for request in requests.take(SAMPLE_ROWS) {
        lines += 1;
        // After the request come the status and the size.
        let size = fields(request).position(|field| field.starts_with('"')).map_or(0, |request| request + 2);
        for (place, field) in fields(request).enumerate() {
            let (name, value) = name_and_value(field);
            let is_meant = match given {
                Some(given) => given == name || given.parse() == Ok(place + 1),
                None => place >= size && ["", "rt", "request_time", "duration"].contains(&name),
            };
            let (unit, stamp) = match read_length(value, &mut Notation::default()).filter(|_| is_meant) {
                Some((_, Some(unit))) => (unit, Stamp::Arrival),
                Some(_) if regex!(r"^\d{1,8}\.\d{3}$").is_match(value) => {
                    (options.duration_unit.unwrap_or(Unit::Seconds), Stamp::Response)
                }
                Some(_) if given.is_some() || (place > size && !field.starts_with('"')) => {
                    whole_number = Some(place);
                    continue;
                }
                _ => continue,
            };
            votes.push(Added { place, unit, stamp });
            break;
        }
    }
    match (whole_number, options.duration_unit, given) {
        // Any caller can send a user agent that looks like a duration.
        _ if 4 * votes.len() >= lines => Ok(most_common(&votes)),
        (Some(place), Some(unit), _) => Ok(Some(Added { place, unit, stamp: Stamp::Arrival })),
        (Some(place), None, _) if options.command == Command::Log => bail!(
            "is the number in field {} a duration, and in which unit? Pass --duration-unit us for Apache's %D, \
             or s or ms; or --duration-column none if it is something else",
            place + 1
        ),
        (None, _, Some(given)) => {
            bail!("no field {} holds a duration: give its number from 1", quoted(given))
        }
        _ => Ok(None),
    }
}
