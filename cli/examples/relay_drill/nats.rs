//! Private NATS servers on loopback, with one stream.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use async_nats::jetstream::{self, consumer};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::login::{Login, Method, Variables};
use crate::process::{PATIENCE, Process, free_ports, wait_until};
use crate::site::Site;

pub const STREAM: &str = "EVENTS";

pub struct Nats {
    nodes: Vec<Node>,
    program: PathBuf,
    stream: Value,
    /// Of every node, with commas.
    pub url: String,
    pub login: Variables,
    pub jetstream: jetstream::Context,
}

struct Node {
    name: String,
    server: Process,
    config: PathBuf,
}

#[derive(Clone, Default)]
pub struct NatsOptions {
    /// With a client certificate required.
    pub tls: bool,
    pub login: Method,
    /// Three nodes, each with a copy of the stream.
    pub is_cluster: bool,
    /// Goes into the server's `jetstream` block.
    pub jetstream: &'static str,
    /// The stream's settings, where they are not the defaults.
    pub stream: Value,
}

impl NatsOptions {
    pub fn stream(stream: Value) -> Self {
        Self { stream, ..Self::default() }
    }
}

impl Nats {
    pub async fn start(site: &Site, options: NatsOptions) -> anyhow::Result<Self> {
        let (folder, count) = (site.folder(), if options.is_cluster { 3 } else { 1 });
        let creds = folder.join(site.unique("creds"));
        let Login { mut server_config, mut client, variables } =
            Login::new(options.login, &site.password, &creds)?;
        if options.tls {
            let [ca, cert, key] = ["ca.pem", "leaf.pem", "leaf.key"].map(|file| folder.join(file));
            server_config +=
                &format!("\ntls {{ ca_file: {ca:?}, cert_file: {cert:?}, key_file: {key:?}, verify: true }}");
            client = client.add_root_certificates(ca).add_client_certificate(cert, key);
        }
        let all_ports: [u16; 6] = free_ports()?;
        let (ports, route_ports) = (&all_ports[..count], &all_ports[3..]);
        let routes: Vec<String> = route_ports.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
        let mut nodes = Vec::new();
        for (port, route_port) in ports.iter().zip(route_ports) {
            let name = site.unique("nats");
            let store = folder.join(&name);
            let mut text = format!(
                "server_name: {name}\nlisten: \"127.0.0.1:{port}\"\n\
                 jetstream {{\nstore_dir: {store:?}\n{}\n}}\n{server_config}\n",
                options.jetstream
            );
            if options.is_cluster {
                text += &format!(
                    "cluster {{ name: drill, listen: \"127.0.0.1:{route_port}\", routes: {routes:?} }}\n"
                );
            }
            let config = store.with_extension("conf");
            fs::write(&config, text)?;
            nodes.push(Node { name, server: serve(&site.nats_server, &config).await?, config });
        }
        let scheme = if options.tls { "tls" } else { "nats" };
        let urls: Vec<String> = ports.iter().map(|port| format!("{scheme}://127.0.0.1:{port}")).collect();
        let jetstream = jetstream::new(client.connect(&urls).await?);
        let stream = json!({ "name": STREAM, "subjects": ["critical.>", "normal.>", "bulk.>"], "num_replicas": count });
        let nats = Self {
            nodes,
            program: site.nats_server.clone(),
            stream: with(stream, &options.stream),
            url: urls.join(","),
            login: variables,
            jetstream,
        };
        if options.is_cluster {
            _ = wait_until("the cluster to form", PATIENCE, async || nats.create_stream().await.is_ok())
                .await;
        }
        nats.create_stream().await?;
        Ok(nats)
    }

    /// A request to JetStream's API, which must succeed.
    pub async fn api(&self, subject: &str, body: &Value) -> anyhow::Result<Value> {
        let answer: Value = self.jetstream.request(subject.to_owned(), body).await?;
        ensure!(answer["error"].is_null(), "{subject}: {}", answer["error"]);
        Ok(answer)
    }

    pub async fn create_stream(&self) -> anyhow::Result<()> {
        self.api(&format!("STREAM.CREATE.{STREAM}"), &self.stream).await.map(drop)
    }

    pub async fn change_stream(&self, changes: Value) -> anyhow::Result<()> {
        self.api(&format!("STREAM.UPDATE.{STREAM}"), &with(self.stream.clone(), &changes)).await.map(drop)
    }

    pub async fn restart(&mut self) -> anyhow::Result<()> {
        for node in &mut self.nodes {
            node.server.terminate().await?;
            node.server = serve(&self.program, &node.config).await?;
        }
        Ok(())
    }

    /// Ends the node that leads the stream with `kill -9`, and leaves it down.
    pub async fn kill_leader(&mut self) -> anyhow::Result<()> {
        let info = self.api(&format!("STREAM.INFO.{STREAM}"), &json!({})).await?;
        let leader = self.nodes.iter().position(|node| info["cluster"]["leader"] == node.name);
        self.nodes.remove(leader.context("the stream has no leader")?);
        Ok(())
    }

    pub async fn consumers(&self) -> anyhow::Result<Vec<consumer::Info>> {
        Ok(self.jetstream.get_stream_no_info(STREAM).await?.consumers().try_collect().await?)
    }

    pub async fn stored_events(&self) -> anyhow::Result<u64> {
        let info = self.api(&format!("STREAM.INFO.{STREAM}"), &json!({})).await?;
        info["state"]["messages"].as_u64().context("a stream without a count")
    }
}

fn with(mut settings: Value, changes: &Value) -> Value {
    for (key, value) in changes.as_object().into_iter().flatten() {
        settings[key] = value.clone();
    }
    settings
}

async fn serve(program: &Path, config: &Path) -> anyhow::Result<Process> {
    let mut server =
        Process::start(Command::new(program).arg("-c").arg(config), config.with_extension("log"))?;
    server.ready("NATS", async |server| server.log().contains("Server is ready")).await?;
    Ok(server)
}
