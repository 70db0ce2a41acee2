//! A private RabbitMQ on loopback, which touches nothing of a system-wide one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lapin::uri::{AMQPUri, AMQPUserInfo};
use lapin::{Connection, ConnectionProperties};

use crate::login::USER;
use crate::process::{Process, free_ports};

pub struct RabbitMq {
    server: Process,
    node: Node,
    /// Started here, since RabbitMQ would start one as a daemon and leave it behind.
    _epmd: Process,
    pub port: u16,
    pub tls_port: u16,
    pub uri: AMQPUri,
}

struct Node {
    sbin: PathBuf,
    home: PathBuf,
    epmd_port: u16,
    cluster_port: u16,
}

impl RabbitMq {
    pub async fn start(sbin: PathBuf, folder: &Path, password: &str) -> anyhow::Result<Self> {
        let [port, tls_port, epmd_port, cluster_port] = free_ports()?;
        let node = Node { sbin, home: folder.join("rabbitmq"), epmd_port, cluster_port };
        fs::create_dir(&node.home)?;
        let certificates = folder.display();
        let config = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\n\
             listeners.ssl.1 = 127.0.0.1:{tls_port}\n\
             ssl_options.cacertfile = {certificates}/ca.pem\n\
             ssl_options.certfile = {certificates}/leaf.pem\n\
             ssl_options.keyfile = {certificates}/leaf.key\n\
             ssl_options.verify = verify_peer\n\
             ssl_options.fail_if_no_peer_cert = true\n\
             default_user = {USER}\n\
             default_pass = {password}\n\
             max_message_size = {MAX_MESSAGE_BYTES}\n"
        );
        fs::write(node.home.join("rabbitmq.conf"), config)?;
        fs::write(node.home.join("plugins"), "[].")?;
        let mut uri: AMQPUri = format!("amqp://127.0.0.1:{port}").parse().map_err(anyhow::Error::msg)?;
        uri.authority.userinfo = AMQPUserInfo { username: USER.into(), password: password.into() };
        let _epmd = Process::start(&mut node.command(Path::new("epmd")), node.home.join("epmd.log"))?;
        let server = node.serve(&uri).await?;
        Ok(Self { server, node, _epmd, port, tls_port, uri })
    }

    pub fn version(&self) -> String {
        let log = self.server.log();
        let banner = log.lines().find_map(|line| line.split_once("RabbitMQ "));
        banner.map_or("of an unknown version", |(_, version)| version.trim()).to_owned()
    }

    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.server.terminate().await?;
        self.server = self.node.serve(&self.uri).await?;
        Ok(())
    }

    pub async fn set_memory_alarm(&self, is_raised: bool) -> anyhow::Result<()> {
        let watermark: &[&str] = if is_raised { &["absolute", "1MB"] } else { &["0.6"] };
        self.control(&[&["set_vm_memory_high_watermark"], watermark].concat()).await
    }

    pub async fn control(&self, arguments: &[&str]) -> anyhow::Result<()> {
        let mut control = self.node.command(&self.node.sbin.join("rabbitmqctl"));
        Process::run(control.args(arguments), self.node.home.join("rabbitmqctl.log")).await
    }
}

/// Under what NATS takes, so that a check can offer an event that is too large.
pub const MAX_MESSAGE_BYTES: usize = 100_000;

pub async fn connect(uri: &AMQPUri) -> lapin::Result<Connection> {
    Connection::connect_uri(uri.clone(), ConnectionProperties::default()).await
}

impl Node {
    async fn serve(&self, uri: &AMQPUri) -> anyhow::Result<Process> {
        let mut command = self.command(&self.sbin.join("rabbitmq-server"));
        let mut server = Process::start(&mut command, self.home.join("server.log"))?;
        server.ready("RabbitMQ", async |_| connect(uri).await.is_ok()).await?;
        Ok(server)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RABBITMQ_"))
        {
            command.env_remove(name);
        }
        command.current_dir(&self.home).env("HOME", &self.home).envs([
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
            ("ERL_EPMD_PORT", &self.epmd_port.to_string()),
            ("ERL_AFLAGS", "-kernel inet_dist_use_interface {127,0,0,1}"),
            ("RABBITMQ_NODENAME", "drill@localhost"),
            // By default each scheduler is tied to a core, and stalls when another process has it.
            ("RABBITMQ_SCHEDULER_BIND_TYPE", "u"),
            ("RABBITMQ_DIST_PORT", &self.cluster_port.to_string()),
        ]);
        for (name, file) in [
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_CONFIG_FILES", "conf.d"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ] {
            command.env(name, self.home.join(file));
        }
        command
    }
}
