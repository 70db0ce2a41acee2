//! What all stages share: a temporary folder, certificates, a password, and RabbitMQ.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use tempfile::TempDir;

use crate::login::USER;
use crate::process::Process;
use crate::rabbitmq::RabbitMq;

#[derive(clap::Args)]
pub struct SiteOptions {
    /// Use quorum queues, and not classic ones.
    #[arg(long)]
    quorum: bool,
    /// Print the campaign second by second, and the relays' logs.
    #[arg(long)]
    trace: bool,
    /// The `tidegate` binary.
    #[arg(long, value_name = "FILE")]
    tidegate: PathBuf,
    /// The NATS server's binary.
    #[arg(long, value_name = "FILE", default_value = "nats-server")]
    nats_server: PathBuf,
    /// The folder of `rabbitmq-server` and `rabbitmqctl`.
    #[arg(long, value_name = "FOLDER")]
    rabbitmq_sbin: PathBuf,
}

pub struct Site {
    // Dropped before the folder that it writes to.
    pub rabbitmq: RabbitMq,
    pub tidegate: PathBuf,
    pub nats_server: PathBuf,
    nats_version: String,
    pub has_quorum_queues: bool,
    /// For both brokers. It has characters that would break a URL.
    pub password: String,
    pub trace: bool,
    names_given: Cell<u32>,
    folder: TempDir,
}

impl Site {
    pub async fn start(options: SiteOptions) -> anyhow::Result<Self> {
        let SiteOptions { tidegate, nats_server, rabbitmq_sbin, quorum: has_quorum_queues, trace } = options;
        let version = Command::new(&nats_server).arg("--version").output();
        let version = version.with_context(|| format!("cannot run {}", nats_server.display()))?.stdout;
        let nats_version = String::from_utf8_lossy(&version).trim().to_owned();
        let folder = tempfile::Builder::new().prefix("relay-drill-").tempdir()?;
        let password = format!("p@/:{:016x}", RandomState::new().hash_one(USER));
        make_certificates(folder.path()).await?;
        let rabbitmq = RabbitMq::start(rabbitmq_sbin, folder.path(), &password).await?;
        Ok(Self {
            rabbitmq,
            tidegate,
            nats_server,
            nats_version,
            has_quorum_queues,
            password,
            trace,
            names_given: Cell::new(0),
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A name that nothing else in the drill has.
    pub fn unique(&self, kind: &str) -> String {
        self.names_given.set(self.names_given.get() + 1);
        format!("{kind}-{}", self.names_given.get())
    }

    /// Whether the server has this version, or a later one.
    pub fn has_nats(&self, major: u32, minor: u32) -> bool {
        let numbers =
            self.nats_version.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse::<u32>().ok());
        numbers.ge([major, minor])
    }

    pub fn versions(&self) -> anyhow::Result<String> {
        let cores = std::thread::available_parallelism()?;
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        let queues = if self.has_quorum_queues { "quorum" } else { "classic" };
        let (nats, rabbitmq) = (&self.nats_version, self.rabbitmq.version());
        Ok(format!("{nats}, RabbitMQ {rabbitmq} with {queues} queues, a {build} build, {cores} cores"))
    }
}

/// `ca.pem`, `leaf.pem` that it signed for servers and clients on loopback, and an unrelated `stranger.pem`.
async fn make_certificates(folder: &Path) -> anyhow::Result<()> {
    let extensions = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth\n";
    std::fs::write(folder.join("leaf.ext"), extensions)?;
    let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    for arguments in [
        format!("req -x509 {new_key} -days 2 -subj /CN=ca -keyout ca.key -out ca.pem"),
        format!("req -x509 {new_key} -days 2 -subj /CN=stranger -keyout stranger.key -out stranger.pem"),
        format!("req {new_key} -subj /CN=leaf -keyout leaf.key -out leaf.csr"),
        "x509 -req -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial 1 -days 2 -extfile leaf.ext -out leaf.pem".into(),
    ] {
        let mut openssl = Command::new("openssl");
        Process::run(openssl.args(arguments.split(' ')).current_dir(folder), folder.join("openssl.log")).await?;
    }
    Ok(())
}
