//! The `[nats]` and `[rabbitmq]` tables, checked.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::ServerAddr;
use lapin::uri::{AMQPScheme, AMQPUri};
use toml::Spanned;

use super::file::{NatsTable, RabbitMqTable, TlsTable};
use super::{Fault, fault};
use crate::relay::subject::MAX_NAME_BYTES;

/// Part of every consumer's name, so it is stored state and must never change.
const DEFAULT_CONSUMER_PREFIX: &str = "tidegate";
/// Leaves most of a consumer's name to the subject.
const MAX_PREFIX_BYTES: usize = 32;
/// JetStream's own default.
const DEFAULT_ACK_WAIT: Duration = Duration::from_secs(30);
/// Under a second, a short pause of the relay causes redeliveries. Over an hour is a wrong unit.
const ACK_WAIT_RANGE: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);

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
    /// The same for all relays that send to this broker.
    pub cluster: String,
    pub tls: Tls,
}

/// Paths are relative to the config file.
#[derive(Default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

pub(super) fn nats(table: NatsTable) -> Result<Nats, Fault> {
    let NatsTable { url, stream, consumer_prefix, ack_wait, tls: tls_table, .. } = table;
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

pub(super) fn rabbitmq(
    RabbitMqTable { url, cluster, tls: tls_table }: RabbitMqTable,
) -> Result<RabbitMq, Fault> {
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
    // Without the usual port, so that replicas can change to TLS one by one.
    let (host, port) = (&uri.authority.host, uri.authority.port);
    let address = if port == uri.scheme.default_port() { host.clone() } else { format!("{host}:{port}") };
    Ok(RabbitMq { url: url.into_inner(), cluster: cluster.unwrap_or(address), uri, tls })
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
