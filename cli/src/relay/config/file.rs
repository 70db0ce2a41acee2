//! The relay's config file as it is written, with the position of each value that needs a check.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tidegate::Priority;
use tidegate::config::{EngineConfig, Interval, Rate};
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    #[serde(default)]
    pub engine: EngineConfig,
    pub nats: NatsTable,
    pub rabbitmq: RabbitMqTable,
    pub queues: Option<BTreeMap<Spanned<String>, QueueTable>>,
    pub routes: Spanned<Vec<RouteTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [nats] table")]
pub struct NatsTable {
    pub url: Spanned<String>,
    pub stream: Spanned<String>,
    pub consumer_prefix: Option<Spanned<String>>,
    pub ack_wait: Option<Spanned<Interval>>,
    /// It once chose ids that could repeat.
    #[serde(rename = "message_ids")]
    _message_ids: Option<IgnoredAny>,
    pub tls: Option<TlsTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [rabbitmq] table")]
pub struct RabbitMqTable {
    pub url: Spanned<String>,
    pub cluster: Option<String>,
    pub tls: Option<TlsTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of ca_file, cert_file and key_file")]
pub struct TlsTable {
    pub ca_file: Option<Spanned<PathBuf>>,
    pub cert_file: Option<Spanned<PathBuf>>,
    pub key_file: Option<Spanned<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [queues.NAME] table with max_depth")]
pub struct QueueTable {
    pub max_depth: Spanned<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[routes]] table")]
pub struct RouteTable {
    pub subjects: Spanned<Vec<Spanned<String>>>,
    pub priority: Priority,
    pub exchange: Spanned<String>,
    pub routing_key: Option<Spanned<String>>,
    pub min_rate: Option<Spanned<Rate>>,
    pub max_rate: Option<Spanned<Rate>>,
    pub burst: Option<Spanned<u32>>,
}
