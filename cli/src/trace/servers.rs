//! The text logs of servers and proxies: fields between spaces. Lines that hold no request are counted.

use anyhow::Result;

use super::added::{self, is_quoted, name_and_value};
use super::calendar::{self, Moment};
use super::lines::Lines;
use super::number::is_digits;
use super::options::{NO_COLUMN, Options, Stamp};
use super::reading::Reading;
use super::record::{Entry, Layout, Recorder, Router, path_of};
use super::time::{self, Unit};

/// What a line says, still as text.
struct Hit<'a> {
    time: &'a str,
    request: &'a str,
    status: &'a str,
    took: &'a str,
}

pub struct Server {
    name: &'static str,
    parse: for<'a> fn(&[&'a str]) -> Option<Hit<'a>>,
    stamp: Stamp,
    /// Of `Hit::took`. `None` where users add a duration to the format themselves.
    unit: Option<Unit>,
}

/// The last fits most lines of the others too.
const SERVERS: &[Server] = &[
    Server { name: "HAProxy", parse: haproxy, stamp: Stamp::Arrival, unit: Some(Unit::Milliseconds) },
    Server { name: "Envoy", parse: envoy, stamp: Stamp::Arrival, unit: Some(Unit::Milliseconds) },
    Server { name: "AWS ALB", parse: alb, stamp: Stamp::Response, unit: Some(Unit::Seconds) },
    Server { name: "nginx or Apache", parse: common, stamp: Stamp::Response, unit: None },
];

/// `… [time] … "request" status`, and the fields after the time.
fn bracketed<'a, 'b>(fields: &'b [&'a str]) -> Option<(&'a str, &'b [&'a str])> {
    let is_time = |field: &&str| field.starts_with('[') && field.contains(['/', '-']) && field.contains(':');
    let at = fields.iter().position(is_time)?;
    Some((fields[at], &fields[at + 1..]))
}

/// `host - user [time] "request" status bytes …`
fn common<'a>(fields: &[&'a str]) -> Option<Hit<'a>> {
    let (time, rest) = bracketed(fields)?;
    let &[request, status, ..] = &rest[rest.iter().position(is_quoted)?..] else { return None };
    (status.len() == 3 && is_digits(status)).then_some(Hit { time, request, status, took: "" })
}

/// `[time] "request" status flags … received sent duration …`. Istio adds fields before `received`.
fn envoy<'a>(fields: &[&'a str]) -> Option<Hit<'a>> {
    let (time, &[request, status, flags, ref rest @ ..]) = bracketed(fields)? else { return None };
    let took = rest.windows(3).find(|three| three.iter().all(|field| is_digits(field)))?[2];
    (time.ends_with("Z]") && is_quoted(&request) && !is_digits(flags)).then_some(Hit {
        time,
        request,
        status,
        took,
    })
}

/// `… [time] frontend backend/server TR/Tw/Tc/Tr/Ta status … "request"`. `Tr` is the server's own time.
fn haproxy<'a>(fields: &[&'a str]) -> Option<Hit<'a>> {
    let (time, &[_, _, timers, status, ref rest @ ..]) = bracketed(fields)? else { return None };
    let took = timers.split('/').nth(3).filter(|took| took.parse::<i64>().is_ok())?;
    Some(Hit { time, request: rest.iter().copied().find(is_quoted)?, status, took })
}

/// `type time balancer client target three_durations status target_status received sent "request" …`
fn alb<'a>(fields: &[&'a str]) -> Option<Hit<'a>> {
    let &[_, time, _, _, _, _, took, _, status, _, _, _, request, ..] = fields else { return None };
    (time.ends_with('Z') && is_quoted(&request)).then_some(Hit { time, request, status, took })
}

/// Splits at spaces outside quotes and brackets. `None` if one of those is left open.
fn split(line: &str) -> Option<Vec<&str>> {
    let (mut fields, mut start, mut closer, mut escaped) = (Vec::with_capacity(32), 0, None, false);
    for (at, byte) in line.bytes().chain([b' ']).enumerate() {
        match (closer, byte) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(b'"'), b'\\') => escaped = true,
            (Some(wanted), _) => closer = closer.filter(|_| byte != wanted),
            (None, b'"') => closer = Some(b'"'),
            (None, b'[') if at == start => closer = Some(b']'),
            (None, b' ' | b'\t') => {
                fields.extend(line.get(start..at).filter(|field| !field.is_empty()));
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    closer.is_none().then_some(fields)
}

fn requests<'a>(head: &'a str, server: &Server) -> impl Iterator<Item = Vec<&'a str>> {
    head.split(['\n', '\r']).filter_map(split).filter(|fields| {
        (server.parse)(fields)
            .is_some_and(|hit| !path_of(hit.request).is_empty() && read_time(hit.time).is_some())
    })
}

pub fn read_time(text: &str) -> Option<Reading> {
    let Ok(Moment::DateTime(time)) = calendar::read(text) else { return None };
    Some(time)
}

/// NaN for the `-` and `-1` of a request that no server answered.
pub fn read_duration(text: &str, usual: Unit) -> Reading {
    let length = time::read_length(text, false);
    Reading::Plain(
        length.map_or(f64::NAN, |(number, unit)| unit.unwrap_or(usual).to_seconds(number.any_value())),
    )
}

impl Server {
    pub fn of(head: &str) -> Option<&'static Self> {
        // Of equal counts `max_by_key` takes the last, which is the most particular format.
        let counted = SERVERS.iter().rev().map(|server| (server, requests(head, server).count()));
        counted.filter(|(_, lines)| *lines > 0).max_by_key(|(_, lines)| *lines).map(|(server, _)| server)
    }

    pub fn read<'a>(
        &self,
        head: &str,
        mut lines: Lines<'_>,
        options: &Options,
        router: Router<'a>,
    ) -> Result<Recorder<'a>> {
        let wants_durations = options.duration_column.as_deref() != Some(NO_COLUMN);
        options.refuse_columns(self.name, self.unit.is_none())?;
        let added = if wants_durations && self.unit.is_none() {
            added::find(requests(head, self), options)?
        } else {
            None
        };
        let unit = added
            .map(|added| added.1)
            .or(self.unit.map(|usual| options.duration_unit.unwrap_or(usual)))
            .filter(|_| wants_durations);
        let stamp = options.time_is.or(added.map(|added| added.2)).unwrap_or(self.stamp);
        let sources = added.map(|(place, ..)| format!("durations from field {}", place + 1));
        let mut recorder = Recorder::new(Layout::of_log(self.name, stamp, sources), router);
        // Lines of one second have the same time.
        let mut last_time = (String::new(), None);
        while let Some((line, text)) = lines.next_line()? {
            let Some(fields) = split(&text) else {
                recorder.skip(line, "cut short inside a quote or a bracket");
                continue;
            };
            let Some(hit) = (self.parse)(&fields) else {
                if !fields.is_empty() {
                    recorder.skip(line, "not a request in this format");
                }
                continue;
            };
            if last_time.0 != hit.time {
                last_time = (hit.time.to_owned(), read_time(hit.time));
            }
            let (method, target) = hit.request.trim_matches('"').split_once(' ').unwrap_or_default();
            let took = added.map_or(hit.took, |(place, ..)| {
                fields.get(place).map_or("", |field| name_and_value(field).1)
            });
            match last_time.1 {
                None => recorder.skip(line, "the time cannot be read"),
                _ if !method.bytes().all(|byte| byte.is_ascii_uppercase()) || method.is_empty() => {
                    recorder.skip(line, "a connection with no HTTP request");
                }
                _ if hit.status == "101" => recorder.skip(line, "a WebSocket, which holds no worker"),
                Some(time) => {
                    let took = unit.map(|unit| read_duration(took, unit));
                    recorder.add(Entry { line, time, took, cost: None, amount: None, method, target })?;
                }
            }
        }
        Ok(recorder)
    }
}
