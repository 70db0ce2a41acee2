//! A replica of the relay: its config, its process, and what it reports.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::login::Variables;
use crate::process::{PATIENCE, Process, free_ports, wait_until};
use crate::site::Site;

/// A relay's config, in parts that a stage can change.
#[derive(Clone)]
pub struct Settings {
    pub program: PathBuf,
    pub is_throttled: bool,
    pub nats_url: String,
    pub stream: String,
    pub more_for_nats: String,
    pub rabbitmq_url: String,
    pub more_for_rabbitmq: String,
    pub queue: String,
    pub max_depth: u32,
    pub routes: String,
    pub nats_login: Variables,
    pub rabbitmq_user: String,
    pub rabbitmq_password: String,
    /// Stands in for the system's authorities.
    pub system_authorities: Option<PathBuf>,
}

pub struct Replica {
    pub process: Process,
    metrics_port: u16,
    prints_its_log: bool,
}

impl Settings {
    /// Starts a replica, and waits until it has connected.
    pub async fn replica(&self, site: &Site) -> anyhow::Result<Replica> {
        let mut replica = self.spawn(site)?;
        replica.process.ready("the relay", async |relay| relay.log().contains("relaying stream")).await?;
        Ok(replica)
    }

    pub async fn two_replicas(&self, site: &Site) -> anyhow::Result<[Replica; 2]> {
        Ok(tokio::try_join!(self.replica(site), self.replica(site))?.into())
    }

    /// The relay must exit with status 2, and an error that has all of `words`.
    pub async fn fails(&self, site: &Site, words: &[&str]) -> anyhow::Result<()> {
        let mut replica = self.spawn(site)?;
        let status = replica.process.exit().await?;
        let log = replica.process.log();
        let error = log.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
        ensure!(status.code() == Some(2), "{status} where {words:?} was expected: {log}");
        ensure!(words.iter().all(|word| error.contains(word)), "{words:?} is not in: {log}");
        self.keeps_secrets(&log)
    }

    pub fn keeps_secrets(&self, log: &str) -> anyhow::Result<()> {
        for (name, value) in self.nats_login.iter().filter(|(name, _)| !name.ends_with("_USER")) {
            ensure!(!log.contains(value), "{name} was logged");
        }
        ensure!(!log.contains(&self.rabbitmq_password), "RabbitMQ's password was logged");
        Ok(())
    }

    fn spawn(&self, site: &Site) -> anyhow::Result<Replica> {
        let Self { nats_url, stream, more_for_nats, rabbitmq_url, more_for_rabbitmq, queue, routes, .. } =
            self;
        let text = format!(
            "[engine]\nshadow = {}\n[nats]\nurl = {nats_url:?}\nstream = {stream:?}\n{more_for_nats}\n\
             [rabbitmq]\nurl = {rabbitmq_url:?}\n{more_for_rabbitmq}\n\
             [queues.{queue}]\nmax_depth = {}\n{routes}",
            !self.is_throttled, self.max_depth
        );
        let config = site.folder().join(site.unique("relay")).with_extension("toml");
        fs::write(&config, text)?;
        let [metrics_port] = free_ports()?;
        let mut command = Command::new(&self.program);
        command.args(["relay", "--metrics", &metrics_port.to_string(), "--config"]).arg(&config);
        command.env_clear().envs(self.nats_login.clone()).envs([
            ("TIDEGATE_RABBITMQ_USER", &self.rabbitmq_user),
            ("TIDEGATE_RABBITMQ_PASSWORD", &self.rabbitmq_password),
        ]);
        command.envs(self.system_authorities.iter().map(|file| ("SSL_CERT_FILE", file)));
        let process = Process::start(&mut command, config.with_extension("log"))?;
        Ok(Replica { process, metrics_port, prints_its_log: site.trace })
    }
}

impl Replica {
    /// Waits until the relay's log has `text`.
    pub async fn logs(&self, text: &str) -> anyhow::Result<()> {
        let has_it = async || self.process.log().contains(text);
        wait_until(&format!("{text:?} in the log"), PATIENCE, has_it)
            .await
            .with_context(|| self.process.log())
    }

    /// Waits until `/metrics` has `line`.
    pub async fn shows(&self, line: &str) -> anyhow::Result<()> {
        let has_it = async || self.get("/metrics").await.is_ok_and(|page| page.lines().any(|it| it == line));
        wait_until(&format!("{line} in /metrics"), PATIENCE, has_it).await.with_context(|| self.process.log())
    }

    /// Waits until the value of a series passes `test`.
    pub async fn shows_that(&self, series: &str, test: impl Fn(f64) -> bool) -> anyhow::Result<()> {
        let passes =
            |line: &str| line.strip_prefix(series).and_then(|it| it.trim().parse().ok()).is_some_and(&test);
        let has_it = async || self.get("/metrics").await.is_ok_and(|page| page.lines().any(passes));
        wait_until(&format!("the right {series}"), PATIENCE, has_it).await.with_context(|| self.process.log())
    }

    /// The body of one of the relay's pages.
    pub async fn get(&self, path: &str) -> anyhow::Result<String> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.metrics_port)).await?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").as_bytes()).await?;
        let mut response = String::new();
        socket.read_to_string(&mut response).await?;
        Ok(response.split_once("\r\n\r\n").unwrap_or_default().1.to_owned())
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if self.prints_its_log {
            eprint!("{}", self.process.log());
        }
    }
}
