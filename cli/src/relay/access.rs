//! How the relay proves itself to the brokers: credentials from the environment, and TLS files.
//!
//! No error from here holds a credential's value.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use async_nats::ConnectOptions;
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::uri::AMQPUserInfo;
use tidegate::config::read_text;

use super::config::{Config, Tls};

pub const HELP: &str = "\
Credentials come from the environment:
  NATS      TIDEGATE_NATS_USER with TIDEGATE_NATS_PASSWORD, TIDEGATE_NATS_TOKEN,
            TIDEGATE_NATS_NKEY (a seed), or TIDEGATE_NATS_CREDS (the path of a .creds file)
  RabbitMQ  TIDEGATE_RABBITMQ_USER with TIDEGATE_RABBITMQ_PASSWORD";

pub fn nats_options(tls: &Tls, folder: &Path) -> anyhow::Result<ConnectOptions> {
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
pub fn rabbitmq_login() -> anyhow::Result<AMQPUserInfo> {
    let given = login("TIDEGATE_RABBITMQ")?;
    Ok(given.map(|(username, password)| AMQPUserInfo { username, password }).unwrap_or_default())
}

pub fn rabbitmq_tls(tls: &Tls, folder: &Path) -> anyhow::Result<OwnedTLSConfig> {
    let cert_chain = tls.ca_file.as_ref().map(|file| read_pem(folder, file)).transpose()?;
    let identity = match &tls.identity {
        Some((cert, key)) => Some(OwnedIdentity::PKCS8 {
            pem: read_pem(folder, cert)?.into_bytes(),
            key: read_pem(folder, key)?.into_bytes(),
        }),
        None => None,
    };
    Ok(OwnedTLSConfig { identity, cert_chain })
}

/// Checks the TLS files that are there. A config is often checked on a machine without its secrets.
pub fn check_files(config: &Config, folder: &Path) -> anyhow::Result<()> {
    let present = |tls: &'_ Tls| {
        let identity = tls.identity.iter().flat_map(|(cert, key)| [cert, key]);
        tls.ca_file
            .iter()
            .chain(identity)
            .filter(|file| folder.join(file).exists())
            .cloned()
            .collect::<Vec<_>>()
    };
    present(&config.nats.tls).iter().try_for_each(|file| nats_pem(folder, file).map(drop))?;
    present(&config.rabbitmq.tls).iter().try_for_each(|file| read_pem(folder, file).map(drop))
}

/// The client reads the file's bytes on each connect, and its errors do not name it.
fn nats_pem(folder: &Path, file: &Path) -> anyhow::Result<PathBuf> {
    let (text, path) = (read_pem(folder, file)?, folder.join(file));
    if std::fs::read(&path).is_ok_and(|bytes| bytes != text.as_bytes()) {
        bail!("{} is UTF-16 or starts with a byte order mark: save it as ASCII", path.display());
    }
    Ok(path)
}

fn read_pem(folder: &Path, file: &Path) -> anyhow::Result<String> {
    let path = folder.join(file);
    let text = read_text(&path)?;
    if !text.contains("-----BEGIN ") {
        bail!("{} is not a PEM file: it has no `-----BEGIN` line", path.display());
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn login(prefix: &str) -> anyhow::Result<Option<(String, String)>> {
    let (user, password) = (format!("{prefix}_USER"), format!("{prefix}_PASSWORD"));
    match (variable(&user)?, variable(&password)?) {
        (Some(user), Some(password)) => Ok(Some((user, password))),
        (None, None) => Ok(None),
        (Some(_), None) => bail!("{user} is set, but {password} is not"),
        (None, Some(_)) => bail!("{password} is set, but {user} is not"),
    }
}

/// An empty variable counts as absent, as container templates often leave them so.
fn variable(name: &str) -> anyhow::Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
    }
}
