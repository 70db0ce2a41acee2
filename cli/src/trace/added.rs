//! The duration that a user has added to the common log format.

use anyhow::{Result, bail};

use super::names::quoted;
use super::options::{Command, Options, Stamp};
use super::sample::{SAMPLE_ROWS, most_common};
use super::time::{self, Unit};

pub fn is_quoted(field: &&str) -> bool {
    field.starts_with('"')
}

/// The name and the value of `rt=0.025`, or the value of `"0.025"`.
pub fn name_and_value(field: &str) -> (&str, &str) {
    let (name, value) = field.split_once('=').filter(|_| !is_quoted(&field)).unwrap_or(("", field));
    (name, value.trim_matches(['"', ',']))
}

/// The place and the unit of the duration, and the moment of the time:
/// nginx writes seconds with three decimals, when it has answered. Apache and Traefik write the arrival.
pub fn find<'a>(
    requests: impl Iterator<Item = Vec<&'a str>>,
    options: &Options,
) -> Result<Option<(usize, Unit, Stamp)>> {
    let given = options.duration_column.as_deref();
    let (mut votes, mut whole_number, mut lines) = (Vec::new(), None, 0);
    for fields in requests.take(SAMPLE_ROWS) {
        lines += 1;
        // After the request come the status and the size.
        let size = fields.iter().position(is_quoted).map_or(0, |request| request + 2);
        for (place, (name, value)) in fields.iter().copied().map(name_and_value).enumerate() {
            let is_meant = match given {
                Some(given) => given == name || given.parse() == Ok(place + 1),
                None => place >= size && ["", "rt", "request_time", "duration"].contains(&name),
            };
            let Some((number, unit)) = time::read_length(value, false).filter(|_| is_meant) else { continue };
            let is_nginx = value.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3)
                && number.any_value() < time::FIRST_UNIX_TIME;
            let nginx =
                is_nginx.then(|| (place, options.duration_unit.unwrap_or(Unit::Seconds), Stamp::Response));
            if let Some(vote) = unit.map(|unit| (place, unit, Stamp::Arrival)).or(nginx) {
                votes.push(vote);
                break;
            }
            if given.is_some() || (place > size && !is_quoted(&fields[place])) {
                whole_number = Some(place);
            }
        }
    }
    // Any caller can send a user agent that looks like a duration.
    if 4 * votes.len() >= lines {
        return Ok(most_common(&votes));
    }
    match (whole_number, options.duration_unit, given) {
        (Some(place), Some(unit), _) => Ok(Some((place, unit, Stamp::Arrival))),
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
