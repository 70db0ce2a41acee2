//! Getting in: TLS, logins, rights, limits, and the errors for settings that are wrong.

use anyhow::{Context, ensure};
use serde_json::json;
use tidegate::Priority;

use crate::login::{Login, Method};
use crate::nats::NatsOptions;
use crate::process::PATIENCE;
use crate::replica::Settings;
use crate::rig::Rig;
use crate::site::Site;

const WRONG_PASSWORD: &str = "not-the-password";

pub async fn tls_works(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::with_nats(site, NatsOptions { tls: true, ..NatsOptions::default() }).await?;
    let files =
        |ca: &str| format!("tls = {{ ca_file = {ca:?}, cert_file = 'leaf.pem', key_file = 'leaf.key' }}");
    let mut settings = rig.settings(site);
    settings.rabbitmq_url = format!("amqps://127.0.0.1:{}", site.rabbitmq.tls_port);
    (settings.more_for_nats, settings.more_for_rabbitmq) = (files("ca.pem"), files("ca.pem"));

    // The system trusts the brokers, so only a `ca_file` that replaces its authorities can refuse them.
    settings.system_authorities = Some(site.folder().join("ca.pem"));
    let by_system = "tls = { cert_file = 'leaf.pem', key_file = 'leaf.key' }".to_owned();
    Settings { more_for_nats: by_system.clone(), more_for_rabbitmq: by_system, ..settings.clone() }
        .replica(site)
        .await?;
    let distrusts_nats = Settings { more_for_nats: files("stranger.pem"), ..settings.clone() };
    distrusts_nats.fails(site, &[&settings.nats_url, "certificate"]).await?;
    let distrusts_rabbitmq = Settings { more_for_rabbitmq: files("stranger.pem"), ..settings.clone() };
    distrusts_rabbitmq.fails(site, &[&settings.rabbitmq_url, "certificate"]).await?;
    let anonymous = "tls.ca_file = 'ca.pem'".to_owned();
    Settings { more_for_nats: anonymous.clone(), ..settings.clone() }
        .fails(site, &[&settings.nats_url])
        .await?;
    Settings { more_for_rabbitmq: anonymous, ..settings.clone() }
        .fails(site, &[&settings.rabbitmq_url])
        .await?;

    settings.system_authorities = None;
    let (_replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
    rig.producer.land(Priority::Normal, 100, 5).await;
    rig.ledger.all_arrive(PATIENCE).await
}

pub async fn logins_work(site: &Site) -> anyhow::Result<()> {
    for method in [Method::Password, Method::Token, Method::Nkey, Method::Creds] {
        let rig = Rig::with_nats(site, NatsOptions { login: method, ..NatsOptions::default() }).await?;
        let stranger = Login::new(method, WRONG_PASSWORD, &site.folder().join(site.unique("stranger")))?;
        for nats_login in [stranger.variables, Vec::new()] {
            Settings { nats_login, ..rig.settings(site) }.fails(site, &["NATS", "refused the login"]).await?;
        }
        let settings = rig.settings(site);
        let (replica, _consumer) = (settings.replica(site).await?, rig.consume(None));
        rig.producer.land(Priority::Normal, 10, 1).await;
        rig.ledger.all_arrive(PATIENCE).await.with_context(|| format!("with {method:?}"))?;
        settings.keeps_secrets(&replica.process.log())?;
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
        settings.fails(site, &words).await?;
    }
    let lossy = NatsOptions::stream(json!({ "retention": "interest" }));
    let lossy = Rig::with_nats(site, lossy).await?;
    lossy.settings(site).fails(site, &["interest retention"]).await
}

pub async fn the_listed_rights_suffice(site: &Site) -> anyhow::Result<()> {
    let login = Method::Confined { may_ack: true };
    let rig = Rig::with_nats(site, NatsOptions { login, ..NatsOptions::default() }).await?;
    let (user, only) = (site.unique("confined"), format!("^{}$", rig.name));
    site.rabbitmq.control(&["add_user", &user, &site.password]).await?;
    site.rabbitmq.control(&["set_permissions", &user, "^$", &only, &only]).await?;
    let replica = Settings { rabbitmq_user: user, ..rig.settings(site) }.replica(site).await?;
    let _consumer = rig.consume(None);
    rig.producer.land(Priority::Normal, 20, 2).await;
    rig.ledger.all_arrive(PATIENCE).await?;
    rig.settled().await?;
    let log = replica.process.log();
    ensure!(!log.contains("ERROR") && !log.contains("the right"), "{log}");

    let login = Method::Confined { may_ack: false };
    let rig = Rig::with_nats(site, NatsOptions { login, ..NatsOptions::default() }).await?;
    rig.settings(site).fails(site, &["$JS.ACK.>"]).await
}

pub async fn the_brokers_limits_are_kept_to(site: &Site) -> anyhow::Result<()> {
    let options = NatsOptions { jetstream: "limits { max_request_batch: 4 }", ..NatsOptions::default() };
    let rig = Rig::with_nats(site, options).await?;
    let with_channels = |count: u16| {
        let settings = rig.settings(site);
        Settings { rabbitmq_url: format!("{}?channel_max={count}", settings.rabbitmq_url), ..settings }
    };
    with_channels(2).fails(site, &["channel_max"]).await?;
    for priority in Priority::ALL {
        rig.producer.land(priority, 400, 40).await;
    }
    let (replica, _consumer) = (with_channels(16).replica(site).await?, rig.consume(None));
    rig.ledger.all_arrive(PATIENCE).await?;
    ensure!(!replica.process.log().contains("retrying"), "{}", replica.process.log());
    Ok(())
}
