//! Opens connections to RabbitMQ, and reads its errors.

use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, bail};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::RustlsConnector;
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties, ErrorKind};
use tokio::time::timeout;

use crate::relay::access;
use crate::relay::config::RabbitMq;

/// For the whole handshake: a port that accepts and stays silent must not hang the relay.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Unless the URL says otherwise. RabbitMQ's 60 s take minutes to notice a broker that vanished.
const HEARTBEAT_SECONDS: u16 = 10;

/// All it takes to open a connection.
pub struct Dialer {
    /// Free of credentials, for messages.
    address: String,
    uri: AMQPUri,
    tls: Option<RustlsConnector>,
}

impl Dialer {
    pub fn new(settings: &RabbitMq, folder: &Path) -> anyhow::Result<Self> {
        let mut uri = settings.uri.clone();
        uri.authority.userinfo = access::rabbitmq_login()?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        Ok(Self { address: settings.url.clone(), uri, tls: access::rabbitmq_tls(settings, folder)? })
    }

    pub async fn dial(&self, purpose: &str) -> anyhow::Result<Connection> {
        let Self { address, uri, tls } = self;
        let name = format!("tidegate relay: {purpose}");
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let (tls, limit) = (tls.clone(), uri.query.connection_timeout().unwrap_or(CONNECT_TIMEOUT));
        let connecting = Connection::connector(
            uri.clone(),
            lapin::runtime::default_runtime()?,
            async move |uri, runtime| {
                let address = runtime.to_socket_addrs((uri.authority.host.clone(), uri.authority.port));
                let plain = AsyncTcpStream::connect(&runtime, address).await?;
                let Some(tls) = &tls else { return Ok(plain) };
                Ok(plain.into_rustls(tls, &uri.authority.host).await?)
            },
            properties,
        );
        let Ok(result) = timeout(limit, connecting).await else {
            bail!("cannot connect to RabbitMQ at {address}: no answer in {limit:?}");
        };
        result.map_err(|error| match soft_error(&error) {
            Some(AMQPSoftError::ACCESSREFUSED) => {
                anyhow!("RabbitMQ at {address} refused the login: check the TIDEGATE_RABBITMQ_* variables")
            }
            _ => anyhow!("cannot connect to RabbitMQ at {address}: {}", describe(&error)),
        })
    }
}

/// How many channels can be open at once. One is left for a channel that is still closing.
pub fn usable_channels(connection: &Connection) -> usize {
    usize::from(connection.configuration().channel_max()).saturating_sub(1)
}

/// An error that closes a channel and leaves the connection up.
pub fn soft_error(error: &lapin::Error) -> Option<&AMQPSoftError> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    let AMQPErrorKind::Soft(kind) = error.kind() else { return None };
    Some(kind)
}

/// The broker's own words, where it sent any.
pub fn describe(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(error) => error.get_message().to_string(),
        ErrorKind::IOError(error) => error.to_string(),
        _ => error.to_string(),
    }
}
