//! A private NATS server on loopback, with one stream.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use async_nats::jetstream::{self, consumer, stream};
use futures_util::TryStreamExt;

use crate::login::{Login, Method, Variables};
use crate::process::{Process, free_ports};
use crate::site::Site;

pub const STREAM: &str = "EVENTS";

pub struct Nats {
    server: Process,
    config: PathBuf,
    pub url: String,
    pub login: Variables,
    pub jetstream: jetstream::Context,
}

#[derive(Clone, Copy, Default)]
pub struct NatsOptions {
    /// With a client certificate required.
    pub tls: bool,
    pub login: Method,
    pub retention: stream::RetentionPolicy,
}

impl Nats {
    pub async fn start(site: &Site, options: NatsOptions) -> anyhow::Result<Self> {
        let (name, [port], folder) = (site.unique("nats"), free_ports()?, site.folder());
        let store = folder.join(&name);
        let Login { server_config, mut client, variables } =
            Login::new(options.login, &site.password, &store.with_extension("creds"))?;
        let mut text =
            format!("listen: \"127.0.0.1:{port}\"\njetstream {{ store_dir: {store:?} }}\n{server_config}\n");
        if options.tls {
            let [ca, cert, key] = ["ca.pem", "leaf.pem", "leaf.key"].map(|file| folder.join(file));
            text +=
                &format!("tls {{ ca_file: {ca:?}, cert_file: {cert:?}, key_file: {key:?}, verify: true }}\n");
            client = client.add_root_certificates(ca).add_client_certificate(cert, key);
        }
        let config = folder.join(name).with_extension("conf");
        fs::write(&config, text)?;
        let server = serve(&config).await?;
        let url = format!("{}://127.0.0.1:{port}", if options.tls { "tls" } else { "nats" });
        let jetstream = jetstream::new(client.connect(&url).await?);
        let subjects = ["critical.>", "normal.>", "bulk.>"].map(String::from).into();
        let stream = stream::Config {
            name: STREAM.into(),
            subjects,
            retention: options.retention,
            ..Default::default()
        };
        jetstream.create_stream(stream).await?;
        Ok(Self { server, config, url, login: variables, jetstream })
    }

    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.server.terminate().await?;
        self.server = serve(&self.config).await?;
        Ok(())
    }

    pub async fn consumers(&self) -> anyhow::Result<Vec<consumer::Info>> {
        Ok(self.jetstream.get_stream(STREAM).await?.consumers().try_collect().await?)
    }
}

async fn serve(config: &std::path::Path) -> anyhow::Result<Process> {
    let mut server =
        Process::start(Command::new("nats-server").arg("-c").arg(config), config.with_extension("log"))?;
    server.ready("NATS", async |server| server.log().contains("Server is ready")).await?;
    Ok(server)
}
