//! Getting in: TLS, logins, and the errors for settings that are wrong.

use anyhow::{Context, ensure};
use async_nats::jetstream::stream::RetentionPolicy;
use tidegate::Priority;

use crate::login::{Login, Method};
use crate::nats::NatsOptions;
use crate::process::PATIENCE;
use crate::rig::{Rig, Settings};
use crate::site::Site;

const WRONG_PASSWORD: &str = "not-the-password";

pub async fn tls_works(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::with_nats(site, NatsOptions { tls: true, ..NatsOptions::default() }).await?;
    let files =
        |ca: &str| format!("tls = {{ ca_file = {ca:?}, cert_file = 'leaf.pem', key_file = 'leaf.key' }}");
    let mut settings = rig.settings(site);
    settings.rabbitmq_url = format!("amqps://127.0.0.1:{}", site.rabbitmq.tls_port);
    (settings.more_for_nats, settings.more_for_rabbitmq) = (files("ca.pem"), files("ca.pem"));

    let distrusts_nats = Settings { more_for_nats: files("stranger.pem"), ..settings.clone() };
    fails(site, distrusts_nats, &[&settings.nats_url, "certificate"]).await?;
    let distrusts_rabbitmq = Settings { more_for_rabbitmq: files("stranger.pem"), ..settings.clone() };
    fails(site, distrusts_rabbitmq, &[&settings.rabbitmq_url, "certificate"]).await?;
    let anonymous = "tls.ca_file = 'ca.pem'".to_owned();
    fails(site, Settings { more_for_nats: anonymous.clone(), ..settings.clone() }, &[&settings.nats_url])
        .await?;
    fails(site, Settings { more_for_rabbitmq: anonymous, ..settings.clone() }, &[&settings.rabbitmq_url])
        .await?;

    let (_replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
    rig.producer.land(Priority::Normal, 100, 5).await;
    rig.ledger.all_arrive(PATIENCE).await
}

pub async fn logins_work(site: &Site) -> anyhow::Result<()> {
    for method in [Method::Password, Method::Token, Method::Nkey, Method::Creds] {
        let rig = Rig::with_nats(site, NatsOptions { login: method, ..NatsOptions::default() }).await?;
        let stranger = Login::new(method, WRONG_PASSWORD, &site.folder().join(site.unique("stranger")))?;
        for nats_login in [stranger.variables, Vec::new()] {
            fails(site, Settings { nats_login, ..rig.settings(site) }, &["NATS", "refused the login"])
                .await?;
        }
        let settings = rig.settings(site);
        let (replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
        rig.producer.land(Priority::Normal, 10, 1).await;
        rig.ledger.all_arrive(PATIENCE).await.with_context(|| format!("with {method:?}"))?;
        keeps_secrets(&settings, &replica.process.log())?;
    }
    Ok(())
}

pub async fn wrong_settings_are_named(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    let right = || rig.settings(site);
    // Bound but not listening, so the port refuses connections and is nobody else's.
    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind(([127, 0, 0, 1], 0).into())?;
    let nowhere = closed.local_addr()?.to_string();
    let no_vhost = format!("{}/elsewhere", right().rabbitmq_url);
    for (settings, words) in [
        (Settings { nats_url: format!("nats://{nowhere}"), ..right() }, ["NATS", &nowhere]),
        (Settings { rabbitmq_url: format!("amqp://{nowhere}"), ..right() }, ["RabbitMQ", &nowhere]),
        (Settings { rabbitmq_url: no_vhost, ..right() }, ["RabbitMQ", "elsewhere"]),
        (Settings { rabbitmq_password: WRONG_PASSWORD.into(), ..right() }, ["RabbitMQ", "refused the login"]),
        (Settings { stream: "ELSEWHERE".into(), ..right() }, ["stream", "ELSEWHERE"]),
        (Settings { queue: "elsewhere".into(), ..right() }, ["queue", "elsewhere"]),
    ] {
        fails(site, settings, &words).await?;
    }
    let lossy = NatsOptions { retention: RetentionPolicy::Interest, ..NatsOptions::default() };
    let lossy = Rig::with_nats(site, lossy).await?;
    fails(site, lossy.settings(site), &["interest retention"]).await
}

/// The relay must exit with status 2, and an error that has all of `words`.
async fn fails(site: &Site, settings: Settings, words: &[&str]) -> anyhow::Result<()> {
    let mut replica = settings.spawn(site)?;
    let status = replica.process.exit().await?;
    let log = replica.process.log();
    let error = log.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
    ensure!(status.code() == Some(2), "{status} where {words:?} was expected: {log}");
    ensure!(words.iter().all(|word| error.contains(word)), "{words:?} is not in: {log}");
    keeps_secrets(&settings, &log)
}

fn keeps_secrets(settings: &Settings, log: &str) -> anyhow::Result<()> {
    for (name, value) in settings.nats_login.iter().filter(|(name, _)| !name.ends_with("_USER")) {
        ensure!(!log.contains(value), "{name} was logged");
    }
    ensure!(!log.contains(&settings.rabbitmq_password), "RabbitMQ's password was logged");
    Ok(())
}
