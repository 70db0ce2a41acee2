//! An axum service whose classes and rules come from a file, with Prometheus metrics.
//!
//! ```sh
//! cargo run --example axum_config --features config,metrics,tower,tracing -- [FILE [PORT [ADMIN_PORT]]]
//! curl -i 'localhost:3000/export/[1-20]'     # the burst passes, then 503s
//! curl localhost:9464/metrics
//! curl localhost:9464/snapshot
//! curl -X POST localhost:9464/reload         # after editing the file
//! ```

use std::error::Error;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use metrics_exporter_prometheus::PrometheusBuilder;
use tidegate::config::{Config, LiveConfig};
use tidegate::http::AdmissionLayer;
use tidegate::metrics::Publisher;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

const DEFAULT_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/axum_config.toml");

/// Stands in for a database: 8 connections at 10 ms a query serve about 800 requests a second.
static CONNECTIONS: Semaphore = Semaphore::const_new(8);
const QUERY_TIME: Duration = Duration::from_millis(10);

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    run().await.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let file = args.next().unwrap_or_else(|| DEFAULT_FILE.to_owned());
    let live = LiveConfig::start(Config::from_file(&file)?)?;

    let service = Router::new()
        .route("/health", get(async || "ok\n"))
        .route("/checkout", post(query))
        .route("/products/{id}", get(query))
        .route("/export/{table}", get(query))
        .layer(AdmissionLayer::with_classifier(live.clone()));
    let admin = admin_routes(live, file)?;

    let service_listener = listen("service", args.next().as_deref().unwrap_or("3000")).await?;
    let admin_listener = listen("admin", args.next().as_deref().unwrap_or("9464")).await?;
    tokio::try_join!(axum::serve(service_listener, service), axum::serve(admin_listener, admin))?;
    Ok(())
}

/// Outside the layer and on a port of their own: they are needed most while requests are being shed.
fn admin_routes(live: LiveConfig, file: String) -> Result<Router, Box<dyn Error>> {
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let has_several = live.engines().count() > 1;
    for (name, engine) in live.engines() {
        let publisher = Publisher::new(engine).class_labels(20);
        if has_several { publisher.engine_label(name) } else { publisher }.spawn(Duration::from_secs(1))?;
    }

    let engine = live.engine().clone();
    let reload = move || async move {
        match tokio::task::block_in_place(|| live.reload_file(&file)) {
            Ok(()) => (StatusCode::OK, "reloaded\n".to_owned()),
            Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error}\n")),
        }
    };
    Ok(Router::new()
        .route("/metrics", get(move || async move { prometheus.render() }))
        .route("/snapshot", get(move || async move { Json(engine.snapshot()) }))
        .route("/reload", post(reload)))
}

async fn listen(name: &str, port: &str) -> Result<TcpListener, Box<dyn Error>> {
    let port: u16 = port.parse().map_err(|_| format!("{port:?} is not a port from 0 to 65535"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    println!("{name}: http://{}", listener.local_addr()?);
    Ok(listener)
}

async fn query() -> &'static str {
    let _connection = CONNECTIONS.acquire().await;
    tokio::time::sleep(QUERY_TIME).await;
    "done\n"
}
