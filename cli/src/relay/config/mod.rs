//! The relay's config: what the file says, checked.

mod file;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_nats::ServerAddr;
use lapin::uri::{AMQPScheme, AMQPUri};
use tidegate::ManualClock;
use tidegate::config::{ConfigError, EngineConfig, from_toml};
use toml::Spanned;

use self::file::{File, NatsTable, RabbitMqTable, RouteTable, TlsTable};
use super::event::short;
use super::routes::{MAX_EVENT_TYPES, Route, Routes};
use super::subject::{MAX_NAME_BYTES, Pattern};

const FORMAT_VERSION: u32 = 1;
/// Part of every consumer's name, so it is stored state and must never change.
const DEFAULT_CONSUMER_PREFIX: &str = "tidegate";
/// Leaves most of a consumer's name to the subject.
const MAX_PREFIX_BYTES: usize = 32;
/// JetStream's own default.
const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);
/// Under a second, a short pause of the relay causes redeliveries. Over an hour is a wrong unit.
const ACK_WAIT_RANGE: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);
/// Each watched queue takes a channel, and 50 requests a second from every replica.
const MAX_QUEUES: usize = 100;

pub struct Config {
    pub engine: EngineConfig,
    pub nats: Nats,
    pub rabbitmq: RabbitMq,
    /// The depth that each watched queue should stay under.
    pub queues: BTreeMap<String, u32>,
    pub routes: Routes,
}

pub struct Nats {
    pub url: String,
    pub servers: Vec<ServerAddr>,
    pub stream: String,
    pub consumer_prefix: String,
    pub ack_wait: Duration,
    pub tls: Tls,
}

pub struct RabbitMq {
    pub url: String,
    pub uri: AMQPUri,
    pub tls: Tls,
}

/// Paths are relative to the config file.
#[derive(Default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// A value's place in the file, and what is wrong with it.
struct Fault(Range<usize>, String);

fn fault<T, V>(at: &Spanned<V>, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault(at.span(), message.into()))
}

impl Config {
    /// Reads no file and no variable, and connects to nothing.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        // First, since a file of a later version is likely to have keys that this one does not know.
        if let Some(version) = from_toml::<file::Header>(text)?.version
            && *version.get_ref() != FORMAT_VERSION
        {
            let message = format!("version: {version} is not supported; this release reads {FORMAT_VERSION}");
            return Err(ConfigError::at(text, version.span(), message));
        }
        Self::check(from_toml(text)?).map_err(|Fault(span, message)| ConfigError::at(text, span, message))
    }

    fn check(file: File) -> Result<Self, Fault> {
        let mut queues = BTreeMap::new();
        for (name, queue) in file.queues {
            if name.get_ref().is_empty() {
                return fault(&name, "queues: a queue's name cannot be empty");
            }
            if queues.len() == MAX_QUEUES {
                return fault(&name, format!("queues: a relay watches {MAX_QUEUES} at most"));
            }
            if *queue.max_depth.get_ref() == 0 {
                return fault(&queue.max_depth, "max_depth: 0 is too few; it takes 1 or more messages");
            }
            queues.insert(amqp_name("queues", name)?, queue.max_depth.into_inner());
        }
        let routes = routes(file.routes, &file.engine)?;
        Ok(Self {
            engine: file.engine,
            nats: nats(file.nats)?,
            rabbitmq: rabbitmq(file.rabbitmq)?,
            queues,
            routes,
        })
    }
}

fn nats(table: NatsTable) -> Result<Nats, Fault> {
    let NatsTable { url, stream, consumer_prefix, ack_wait, tls: tls_table } = table;
    refuse_credentials("nats.url", &url, "TIDEGATE_NATS_*")?;
    let server = |one: &str| {
        let address = one.trim().parse::<ServerAddr>().ok()?;
        let is_usable = matches!(address.scheme(), "nats" | "tls") && !address.host().is_empty();
        is_usable.then_some(address)
    };
    let Some(servers) = url.get_ref().split(',').map(server).collect::<Option<Vec<_>>>() else {
        let given = url.get_ref();
        return fault(
            &url,
            format!("nats.url: {given:?} is not like \"nats://host:4222\" or \"tls://host:4222\""),
        );
    };
    let name = stream.get_ref();
    let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || ".*>/\\".contains(c);
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(is_forbidden) {
        let accepted = format!("1 to {MAX_NAME_BYTES} bytes, without spaces or any of . * > / \\");
        return fault(&stream, format!("nats.stream: {name:?} is not a stream's name: {accepted}"));
    }
    // Without `_`, one prefix's consumers can never be mistaken for another's.
    if let Some(prefix) = &consumer_prefix
        && let text = prefix.get_ref()
        && !((1..=MAX_PREFIX_BYTES).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
    {
        let accepted = format!("1 to {MAX_PREFIX_BYTES} ASCII letters, digits and hyphens");
        return fault(prefix, format!("nats.consumer_prefix: {text:?} is not {accepted}"));
    }
    if let Some(wait) = &ack_wait
        && !ACK_WAIT_RANGE.contains(&wait.get_ref().get())
    {
        return fault(wait, format!("nats.ack_wait: {:?} is not between 1s and 1h", wait.get_ref().get()));
    }
    Ok(Nats {
        tls: tls("nats", tls_table, servers.iter().all(|server| server.scheme() == "tls"), "tls://")?,
        url: url.into_inner(),
        servers,
        stream: stream.into_inner(),
        consumer_prefix: consumer_prefix.map_or(DEFAULT_CONSUMER_PREFIX.into(), Spanned::into_inner),
        ack_wait: ack_wait.map_or(DEFAULT_ACK_WAIT, |wait| wait.get_ref().get()),
    })
}

fn rabbitmq(RabbitMqTable { url, tls: tls_table }: RabbitMqTable) -> Result<RabbitMq, Fault> {
    refuse_credentials("rabbitmq.url", &url, "TIDEGATE_RABBITMQ_*")?;
    let given = url.get_ref();
    let mut uri: AMQPUri = given.parse().or_else(|cause| {
        let accepted = "\"amqp://host:5672\" or \"amqps://host:5671/vhost\"";
        fault(&url, format!("rabbitmq.url: {given:?} is not like {accepted} ({cause})"))
    })?;
    // By the letter, a trailing slash names a virtual host with an empty name. Nobody means that.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    let tls = tls("rabbitmq", tls_table, uri.scheme == AMQPScheme::AMQPS, "amqps://")?;
    Ok(RabbitMq { url: url.into_inner(), uri, tls })
}

/// Comes before any message that quotes the URL, which makes the URL safe to log.
fn refuse_credentials(key: &str, url: &Spanned<String>, variables: &str) -> Result<(), Fault> {
    if url.get_ref().contains('@') {
        return fault(url, format!("{key}: credentials do not belong here; set the {variables} variables"));
    }
    if url.get_ref().contains(char::is_control) {
        return fault(url, format!("{key}: a URL cannot hold a control character"));
    }
    Ok(())
}

fn tls(broker: &str, table: Option<TlsTable>, is_encrypted: bool, scheme: &str) -> Result<Tls, Fault> {
    let Some(TlsTable { ca_file, cert_file, key_file }) = table else { return Ok(Tls::default()) };
    if let Some(file) = [&ca_file, &cert_file, &key_file].into_iter().flatten().next()
        && !is_encrypted
    {
        return fault(file, format!("{broker}.tls: these files are of use only with a url of {scheme}"));
    }
    let identity = match (cert_file, key_file) {
        (Some(cert), Some(key)) => Some((cert.into_inner(), key.into_inner())),
        (None, None) => None,
        (Some(lone), None) | (None, Some(lone)) => {
            return fault(&lone, format!("{broker}.tls: cert_file and key_file go together"));
        }
    };
    Ok(Tls { ca_file: ca_file.map(Spanned::into_inner), identity })
}

fn routes(tables: Spanned<Vec<RouteTable>>, engine: &EngineConfig) -> Result<Routes, Fault> {
    if tables.get_ref().is_empty() {
        return fault(&tables, "routes: at least one [[routes]] table is needed");
    }
    // The engine alone knows which rates are valid, so each route is tried out on one.
    let (scratch, _controller) = (engine.builder().clock(ManualClock::new()).build_manual())
        .or_else(|error| fault(&tables, error.to_string()))?;
    let mut routes = Routes::default();
    let mut count = 0;
    for table in tables.into_inner() {
        let rate_spans = [("min_rate", &table.min_rate), ("max_rate", &table.max_rate)]
            .map(|(key, rate)| (key, rate.as_ref().map(Spanned::span)));
        let burst_span = ("burst", table.burst.as_ref().map(Spanned::span));
        let route = Arc::new(Route {
            priority: table.priority,
            exchange: amqp_name("exchange", table.exchange)?,
            routing_key: table.routing_key.map(|key| amqp_name("routing_key", key)).transpose()?,
            min_rate: table.min_rate.map(|rate| rate.get_ref().per_second()),
            max_rate: table.max_rate.map(|rate| rate.get_ref().per_second()),
            burst: table.burst.map(Spanned::into_inner),
        });
        if let Err(error) = route.class(&scratch, "trial") {
            let culprit = rate_spans.into_iter().chain([burst_span]).find(|(key, _)| *key == error.setting());
            let span = culprit.and_then(|(_, span)| span).unwrap_or(table.subjects.span());
            return Err(Fault(span, error.to_string()));
        }
        if table.subjects.get_ref().is_empty() {
            return fault(&table.subjects, "subjects: a route needs at least one");
        }
        for subject in table.subjects.into_inner() {
            let pattern: Pattern = subject.get_ref().parse().or_else(|cause| fault(&subject, cause))?;
            if !routes.insert(pattern, route.clone()) {
                return fault(&subject, format!("subject {:?} has a route already", subject.get_ref()));
            }
            count += 1;
            if count > MAX_EVENT_TYPES {
                return fault(
                    &subject,
                    format!("subjects: all routes together take {MAX_EVENT_TYPES} at most"),
                );
            }
        }
    }
    Ok(routes)
}

fn amqp_name(key: &str, name: Spanned<String>) -> Result<String, Fault> {
    if short(name.get_ref()).is_none() {
        let given = name.get_ref();
        return fault(&name, format!("{key}: {given:?} is over {MAX_NAME_BYTES} bytes or holds a NUL"));
    }
    Ok(name.into_inner())
}

impl fmt::Display for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Nats { url, stream, consumer_prefix, ack_wait, .. } = &self.nats;
        writeln!(out, "from {url}: stream {stream:?}, consumers {consumer_prefix}_*, ack_wait {ack_wait:?}")?;
        writeln!(out, "to {}: virtual host {:?}", self.rabbitmq.url, self.rabbitmq.uri.vhost)?;
        for (name, max_depth) in &self.queues {
            writeln!(out, "queue {name:?}: max_depth {max_depth}")?;
        }
        self.routes.fmt(out)
    }
}
