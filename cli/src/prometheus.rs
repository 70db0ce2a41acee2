//! Prometheus text and the JSON snapshot of an engine, over HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use tidegate::Engine;
use tidegate::metrics::Publisher;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    recorder: Arc<PrometheusRecorder>,
    _stop: DropGuard,
}

impl Server {
    /// Where it listens, with the real port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// For a command's own counters and gauges, through `metrics::with_local_recorder`.
    pub fn recorder(&self) -> &PrometheusRecorder {
        &self.recorder
    }
}

struct Source {
    engine: Engine,
    publisher: Mutex<Publisher>,
    /// Not the global one: a process may serve one engine after another.
    recorder: Arc<PrometheusRecorder>,
}

/// Serves `/metrics`, labelled by priority, and `/snapshot`.
pub async fn serve(engine: &Engine, address: SocketAddr) -> anyhow::Result<Server> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot serve metrics on {address}"))?;
    let address = listener.local_addr()?;
    let recorder = Arc::new(PrometheusBuilder::new().build_recorder());
    let publisher = Mutex::new(Publisher::new(engine));
    let source = Arc::new(Source { engine: engine.clone(), publisher, recorder: recorder.clone() });
    let router = Router::new().route("/metrics", get(metrics)).route("/snapshot", get(snapshot));

    let stop = CancellationToken::new();
    let serving = axum::serve(listener, router.with_state(source));
    tokio::spawn(serving.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
    Ok(Server { address, recorder, _stop: stop.drop_guard() })
}

/// Parses `PORT`, `:PORT`, `localhost:PORT` (all on loopback) or `IP:PORT`.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let port = text.strip_prefix("localhost:").or_else(|| text.strip_prefix(':')).unwrap_or(text);
    port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()).map_err(|_| {
        format!("{text:?} is not a port from 0 to 65535, nor an IP address with one, such as 0.0.0.0:9464")
    })
}

async fn metrics(State(source): State<Arc<Source>>) -> Response {
    respond("text/plain; version=0.0.4; charset=utf-8", move || {
        let mut publisher = source.publisher.lock().unwrap_or_else(PoisonError::into_inner);
        metrics::with_local_recorder(&*source.recorder, || publisher.publish());
        Ok(source.recorder.handle().render())
    })
    .await
}

async fn snapshot(State(source): State<Arc<Source>>) -> Response {
    respond("application/json", move || Ok(serde_json::to_string(&source.engine.snapshot())?)).await
}

/// Thousands of classes take milliseconds, which is too long for a thread that also moves requests.
async fn respond(
    content_type: &'static str,
    render: impl FnOnce() -> anyhow::Result<String> + Send + 'static,
) -> Response {
    match tokio::task::spawn_blocking(render).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(body) => ([(header::CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use tidegate::Priority;

    use super::*;

    fn fetch(address: SocketAddr, path: &str) -> String {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    #[test]
    fn an_address_without_a_host_is_on_loopback() {
        for text in ["9464", ":9464", "localhost:9464", " 127.0.0.1:9464 "] {
            assert_eq!(parse_address(text).unwrap().to_string(), "127.0.0.1:9464");
        }
        assert_eq!(parse_address("[::]:1").unwrap().to_string(), "[::]:1");
        assert!(parse_address("65536").unwrap_err().contains("\"65536\" is not a port"));
    }

    #[test]
    fn each_scrape_is_up_to_date() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (engine, _controller) = Engine::builder().build_manual().unwrap();
        let class = engine.class("checkout", Priority::Critical).unwrap();
        let server = runtime.block_on(serve(&engine, parse_address("0").unwrap())).unwrap();
        for admitted in 1..=2 {
            class.try_admit().unwrap().success();
            let line = format!("tidegate_admitted_total{{priority=\"critical\"}} {admitted}\n");
            assert!(fetch(server.address(), "/metrics").contains(&line));
            assert!(fetch(server.address(), "/snapshot").contains(&format!("\"admitted\":{admitted},")));
        }
        let taken = runtime.block_on(serve(&engine, server.address())).err().unwrap();
        assert!(taken.to_string().contains(&server.address().to_string()));
    }
}
