//! The text logs of servers and proxies, each by a pattern. Lines that hold no request are counted.

use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::{Regex, RegexBuilder};
use regex::regex;

use super::added;
use super::lines::{Line, Source};
use super::notation::Notation;
use super::options::{Options, Stamp};
use super::record::{Arrival, OUTBOUND, OWN_ANSWER, Router, Trace, path_of, status_of};
use super::time::Unit::{self, Milliseconds, Seconds};
use super::time::{read_duration, read_instant};

const TIME: &str = r"\[(?<time>\d+[/-][^\]]+)\]";
const REQUEST: &str = r#""(?<request>(?:[^"\\]|\\.)*)""#;

/// In a pattern, a space stands for any blanks.
const COMMON: &str = r#"TIME\s[^"]*REQUEST (?<status>\d{3})(?:\s|$)"#;
/// The status is followed by flags, Istio's details, two sizes and the duration.
const ENVOY: &str =
    r#"\[(?<time>[^\]Z]+Z)\] REQUEST (?<status>\d+) (?:(?:"[^"]*"|[^"\d\s]\S*) )+\d+ \d+ (?<took>\d+)"#;
/// Of the timers `TR/Tw/Tc/Tr/Ta`, `Tr` is the server's own time.
const HAPROXY: &str = r#"TIME \S+ \S+ (?:-?\d+/){3}(?<took>-?\d+)/\S+ (?<status>\S+)\s[^"]*REQUEST"#;
/// Of three durations, the second is the target's.
const ALB: &str = r"^\s*\S+ (?<time>[^\sZ]+Z)(?: \S+){4} (?<took>\S+) \S+ (?<status>\S+)(?: \S+){3} REQUEST";
/// The `Logger` middleware's default, through `env_logger`.
const ACTIX: &str =
    r#"\[(?<time>\S+) INFO \S+\] \S+ REQUEST (?<status>\d+) \S+(?: "[^"]*"){2} (?<took>[\d.]+)"#;

/// The marks of a request that no server got: of ALB, HAProxy, Envoy, nginx and ingress-nginx.
static UNSERVED: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r#"^(?:\S+ ){4}- -1 |/<[A-Z]+> | -?\d+/-?\d+/-1/-1/|\d -(?: "[^"]*"){4} "-"|"#,
        r#" (?:urt|upstream_(?:addr|status|response_time))="?-?(?:[",]?\s|"?$)|\] \[\S*\] - - - - "#
    ))
});

/// The first fits most lines of the others too.
static SERVERS: LazyLock<[Server; 5]> = LazyLock::new(|| {
    [
        Server::new("nginx or Apache", COMMON, Stamp::Response, None),
        Server::new("AWS ALB", ALB, Stamp::Response, Some(Seconds)),
        Server::new("Envoy", ENVOY, Stamp::Arrival, Some(Milliseconds)),
        Server::new("HAProxy", HAPROXY, Stamp::Arrival, Some(Milliseconds)),
        Server::new("actix-web", ACTIX, Stamp::Response, Some(Seconds)),
    ]
});

pub struct Server {
    name: &'static str,
    pattern: Regex,
    stamp: Stamp,
    /// Of `took`. `None` where users add a duration to the format themselves.
    unit: Option<Unit>,
}

pub fn recognize(head: &[Line]) -> Option<&'static Server> {
    // Of equal counts `max_by_key` takes the last, which is the most particular format.
    let counted = SERVERS.iter().map(|server| (server, server.requests(head).count()));
    counted.filter(|(_, lines)| *lines > 0).max_by_key(|(_, lines)| *lines).map(|(server, _)| server)
}

fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace(' ', r"\s+").replace("TIME", TIME).replace("REQUEST", REQUEST);
    RegexBuilder::new(&pattern).unicode(false).build().expect("the patterns are valid")
}

impl Server {
    fn new(name: &'static str, pattern: &str, stamp: Stamp, unit: Option<Unit>) -> Self {
        Self { name, pattern: compile(pattern), stamp, unit }
    }

    /// The line's time, request, status and duration, or why it has none.
    fn split<'a>(&self, text: &'a str) -> Result<[&'a str; 4], &'static str> {
        if !regex!(r#"^(?:[^"]|"(?:[^"\\]|\\.)*")*$"#).is_match(text) {
            return Err("cut short inside a quote");
        }
        let found = self.pattern.captures(text.as_bytes()).ok_or("not a request in this format")?;
        let part = |name: &str| found.name(name).and_then(|part| text.get(part.range())).unwrap_or("");
        Ok(["time", "request", "status", "took"].map(part))
    }

    fn requests<'a>(&self, head: &'a [Line]) -> impl Iterator<Item = &'a str> {
        let is_request =
            |[time, request, ..]: [&str; 4]| !path_of(request).is_empty() && read_instant(time).is_some();
        head.iter().map(|(_, text)| text.as_str()).filter(move |text| self.split(text).is_ok_and(is_request))
    }

    pub fn read(
        &self,
        head: &[Line],
        lines: Source<'_>,
        options: &Options,
        router: Router<'_>,
    ) -> Result<Trace> {
        options.refuse_columns(self.name, self.unit.is_none())?;
        let may_add = options.wants_durations() && self.unit.is_none();
        let added = if may_add { added::find(self.requests(head), options)? } else { None };
        let unit = added.map(|added| added.unit).or(options.duration_unit).or(self.unit);
        let sources = Vec::from_iter(added.map(|added| format!("durations from field {}", added.place + 1)));
        let mut trace = Trace { format: self.name, sources, ..Trace::default() };
        // A gateway's requests are all outbound, and a sidecar's are those that its service made.
        let is_sidecar = head.iter().any(|(_, text)| text.contains("inbound|"));
        // Lines of one second have the same time.
        let mut last_time = (String::new(), None);
        while let Some((line, text)) = lines.next().transpose()? {
            let arrival = self.split(&text).and_then(|[time, request, status, took]| {
                if last_time.0 != time {
                    last_time = (time.to_owned(), read_instant(time));
                }
                let seconds = last_time.1.ok_or("the time cannot be read")?;
                let parts = request.split_once(' ').filter(|_| regex!("^[A-Z]+ ").is_match(request));
                let (method, target) = parts.ok_or("a connection with no HTTP request")?;
                if is_sidecar && regex!(r"outbound\||\sPassthroughCluster").is_match(&text) {
                    return Err(OUTBOUND);
                } else if UNSERVED.is_match(text.as_bytes()) {
                    return Err(OWN_ANSWER);
                }
                let status = status_of(status)?;
                let took = added.map_or(took, |added| added.value(&text));
                let took =
                    read_duration(took, unit, &mut Notation::default()).filter(|_| options.wants_durations());
                Ok(Arrival { status, ..Arrival::new(seconds, took, router(method, path_of(target))) })
            });
            match arrival {
                Ok(arrival) => trace.arrivals.push(arrival),
                Err(_) if text.trim().is_empty() => {}
                Err(reason) => trace.skip(line, reason),
            }
        }
        trace.spread(false, options);
        trace.finish(options.time_is.or(added.map(|added| added.stamp)).unwrap_or(self.stamp))
    }
}
