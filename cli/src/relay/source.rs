//! The JetStream side: the connection, the stream, and its durable consumers.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{RetentionPolicy, Stream};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ConnectErrorKind, Event};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::access;
use super::config::Nats;
use super::routes::Routes;
use super::subject::consumer_name;

/// The server creates consumers one at a time: a thousand requests at once would only time out.
const CONCURRENT_CONSUMER_REQUESTS: usize = 8;
/// The client's own default takes minutes to notice a server that vanished without a word.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// For the whole handshake: a port that accepts and stays silent must not hang the start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Source {
    pub client: Client,
    pub context: jetstream::Context,
    pub stream: Stream,
    /// Changes each time the connection is made: requests that were open may be gone.
    pub connected: watch::Receiver<()>,
    pub settings: Nats,
    consumer_requests: Semaphore,
}

#[derive(Deserialize)]
struct ConsumerInfo {
    /// Kept as JSON, so that an update preserves settings that this client has never heard of.
    config: Value,
    num_pending: u64,
}

impl Source {
    pub async fn connect(settings: Nats, folder: &Path) -> anyhow::Result<Self> {
        let (on_connect, connected) = watch::channel(());
        let connecting = access::nats_options(&settings.tls, folder)?
            .name("tidegate relay")
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .require_tls(settings.servers.iter().any(|server| server.scheme() == "tls"))
            .event_callback(move |event| {
                report(&event, &on_connect);
                async {}
            })
            .connect(settings.servers.as_slice());
        let address = &settings.url;
        let client = connecting.await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                anyhow!("NATS at {address} refused the login ({error}): check the TIDEGATE_NATS_* variables")
            }
            _ => anyhow!("cannot connect to NATS at {address}: {error}"),
        })?;
        let context = jetstream::new(client.clone());
        let stream = (context.get_stream(&settings.stream).await).map_err(|error| {
            anyhow!("cannot open the JetStream stream {:?} at {address}: {error}", settings.stream)
        })?;
        let consumer_requests = Semaphore::new(CONCURRENT_CONSUMER_REQUESTS);
        Ok(Self { client, context, stream, connected, settings, consumer_requests })
    }

    /// Refuses routes that could never see an event, or that would lose some.
    pub fn check(&self, routes: &Routes) -> anyhow::Result<()> {
        let stream = &self.stream.cached_info().config;
        let name = &stream.name;
        let is_fed_by_others = stream.mirror.is_some() || stream.sources.is_some();
        for pattern in routes.patterns() {
            if !is_fed_by_others && !stream.subjects.iter().any(|stored| pattern.overlaps(stored)) {
                // From NATS 2.10 a stream can rename what it stores, so this is no proof of a mistake.
                tracing::warn!(
                    "stream {name:?} takes {:?}, and `{pattern}` is not among them",
                    stream.subjects
                );
            }
            if stream.retention == RetentionPolicy::Interest && !pattern.is_literal() {
                bail!(
                    "stream {name:?} has interest retention, so it drops the events of a type that has no \
                     consumer yet: list the subjects of `{pattern}` by name, or use limits or work-queue retention"
                );
            }
        }
        Ok(())
    }

    /// Creates the subject's consumer unless it exists, and returns how many events wait for it.
    pub async fn ensure_consumer(&self, subject: &str) -> anyhow::Result<u64> {
        let _turn = self.consumer_requests.acquire().await?;
        let stream = &self.settings.stream;
        let name = consumer_name(&self.settings.consumer_prefix, subject);
        let ack_wait = u64::try_from(self.settings.ack_wait.as_nanos())?;
        let found = self.consumer_request(format!("CONSUMER.INFO.{stream}.{name}"), &json!({})).await?;
        let mut config = match found {
            Response::Ok(ConsumerInfo { config, num_pending }) => {
                if config["filter_subject"] != subject || config["ack_policy"] != "explicit" {
                    bail!("consumer {name:?} exists, but not with this subject and explicit acks");
                }
                if config["ack_wait"] == ack_wait {
                    return Ok(num_pending);
                }
                config
            }
            Response::Err { error } if error.error_code() == ErrorCode::CONSUMER_NOT_FOUND => json!({
                "durable_name": name,
                "filter_subject": subject,
                "deliver_policy": "all",
                "ack_policy": "explicit",
                "max_deliver": -1,
            }),
            Response::Err { error } => bail!("cannot look up consumer {name:?}: {error}"),
        };
        config["ack_wait"] = ack_wait.into();
        let request = json!({ "stream_name": stream, "config": config });
        match self.consumer_request(format!("CONSUMER.DURABLE.CREATE.{stream}.{name}"), &request).await? {
            Response::Ok(info) => Ok(info.num_pending),
            Response::Err { error } => bail!("cannot create consumer {name:?}: {error}"),
        }
    }

    async fn consumer_request(&self, api: String, body: &Value) -> anyhow::Result<Response<ConsumerInfo>> {
        self.context.request(api, body).await.context("JetStream does not answer")
    }
}

fn report(event: &Event, on_connect: &watch::Sender<()>) {
    match event {
        Event::Connected => {
            tracing::info!("NATS: connected");
            on_connect.send_replace(());
        }
        Event::Disconnected => tracing::warn!("NATS: connection lost; retrying"),
        Event::ServerError(error) => tracing::warn!("NATS: {:?}", error.to_string()),
        _ => {}
    }
}
