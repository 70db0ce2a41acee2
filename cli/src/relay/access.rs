//! How the relay proves itself to the brokers: credentials from the environment, and TLS files.
//!
//! No error from here holds a credential's value.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use async_nats::ConnectOptions;
use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use lapin::tcp::{RustlsConnector, RustlsConnectorConfig};
use lapin::uri::{AMQPScheme, AMQPUserInfo};
use tidegate::config::read_text;

use super::config::{RabbitMq, Tls};

pub const HELP: &str = "\
Credentials come from the environment:
  NATS      TIDEGATE_NATS_USER with TIDEGATE_NATS_PASSWORD, TIDEGATE_NATS_TOKEN,
            TIDEGATE_NATS_NKEY (a seed), or TIDEGATE_NATS_CREDS (the path of a .creds file)
  RabbitMQ  TIDEGATE_RABBITMQ_USER with TIDEGATE_RABBITMQ_PASSWORD";

pub fn nats_options(tls: &Tls, folder: &Path) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new();
    if let Some((user, password)) = login("TIDEGATE_NATS")? {
        options = options.user_and_password(user, password);
    }
    if let Some(token) = variable("TIDEGATE_NATS_TOKEN")? {
        options = options.token(token);
    }
    if let Some(seed) = variable("TIDEGATE_NATS_NKEY")? {
        options = options.nkey(seed);
    }
    if let Some(path) = variable("TIDEGATE_NATS_CREDS")? {
        // The causes are dropped: they would quote the variable, which may hold the secret itself.
        options = (read_text(Path::new(&path)).ok())
            .and_then(|creds| options.credentials(&creds).ok())
            .context("TIDEGATE_NATS_CREDS is not the path of a readable NATS .creds file")?;
    }
    with_nats_tls(options, tls, folder)
}

pub fn with_nats_tls(mut options: ConnectOptions, tls: &Tls, folder: &Path) -> Result<ConnectOptions> {
    let readable = |file: &Path| nats_pem(folder, file);
    if let Some(file) = &tls.ca_file {
        options = options.add_root_certificates(readable(file)?);
    }
    if let Some((cert, key)) = &tls.identity {
        options = options.add_client_certificate(readable(cert)?, readable(key)?);
    }
    Ok(options)
}

/// RabbitMQ's `guest` when the environment names nobody.
pub fn rabbitmq_login() -> Result<AMQPUserInfo> {
    let given = login("TIDEGATE_RABBITMQ")?;
    Ok(given.map(|(username, password)| AMQPUserInfo { username, password }).unwrap_or_default())
}

/// `None` for a plain connection. `lapin`'s own settings would add `ca_file` to the system's authorities.
pub fn rabbitmq_tls(RabbitMq { uri, tls, .. }: &RabbitMq, folder: &Path) -> Result<Option<RustlsConnector>> {
    if uri.scheme != AMQPScheme::AMQPS {
        return Ok(None);
    }
    let unusable = |file: &Path| format!("cannot use {}", folder.join(file).display());
    let certificates = |file: &Path| {
        let found: Vec<_> = CertificateDer::pem_slice_iter(read_pem(folder, file)?.as_bytes()).collect();
        let found = found.into_iter().collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
        found.with_context(|| unusable(file) + ": no certificate in it")
    };
    let mut trust = RustlsConnectorConfig::default();
    match &tls.ca_file {
        Some(file) => trust.add_root_certificates(certificates(file)?).with_context(|| unusable(file))?,
        None => trust = trust.with_native_certs().context("cannot read the system's authorities")?,
    }
    let Some((cert, key)) = &tls.identity else { return Ok(Some(trust.connector_with_no_client_auth()?)) };
    // The parser's error can quote a line of the key.
    let secret = PrivateKeyDer::from_pem_slice(read_pem(folder, key)?.as_bytes()).ok();
    let secret = secret.with_context(|| unusable(key) + ": no unencrypted private key in it")?;
    trust.connector_with_single_cert(certificates(cert)?, secret).map(Some).with_context(|| unusable(cert))
}

/// The client reads the file's bytes on each connect, and its errors do not name it.
fn nats_pem(folder: &Path, file: &Path) -> Result<PathBuf> {
    let (text, path) = (read_pem(folder, file)?, folder.join(file));
    if std::fs::read(&path).is_ok_and(|bytes| bytes != text.as_bytes()) {
        bail!("{} is UTF-16 or starts with a byte order mark: save it as ASCII", path.display());
    }
    Ok(path)
}

fn read_pem(folder: &Path, file: &Path) -> Result<String> {
    let path = folder.join(file);
    let text = read_text(&path)?;
    if !text.contains("-----BEGIN ") {
        bail!("{} is not a PEM file: it has no `-----BEGIN` line", path.display());
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn login(prefix: &str) -> Result<Option<(String, String)>> {
    let (user, password) = (format!("{prefix}_USER"), format!("{prefix}_PASSWORD"));
    match (variable(&user)?, variable(&password)?) {
        (Some(user), Some(password)) => Ok(Some((user, password))),
        (None, None) => Ok(None),
        (Some(_), None) => bail!("{user} is set, but {password} is not"),
        (None, Some(_)) => bail!("{password} is set, but {user} is not"),
    }
}

/// An empty variable counts as absent, as container templates often leave them so.
fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
    }
}
