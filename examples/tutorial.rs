//! The service of `docs/tutorial.md`: `cargo run --example tutorial --features metrics,tower`.

use std::{env, error::Error, time::Duration};

use axum::{Router, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use tidegate::{Engine, Priority, http::AdmissionLayer, metrics::Publisher};
use tokio::{net::TcpListener, sync::Semaphore};

/// Stands in for a database. Two connections at 100 ms a query serve 20 requests a second.
async fn query() -> &'static str {
    static CONNECTIONS: Semaphore = Semaphore::const_new(2);
    let _connection = CONNECTIONS.acquire().await;
    tokio::time::sleep(Duration::from_millis(100)).await;
    "done\n"
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let engine = Engine::builder().shadow(env::var_os("SHADOW").is_some()).build()?;
    let checkout = AdmissionLayer::new(engine.class("checkout", Priority::Critical)?);
    let export = AdmissionLayer::new(engine.class("export", Priority::Bulk)?).explain(true);

    let metrics = PrometheusBuilder::new().install_recorder()?;
    Publisher::new(&engine).spawn(Duration::from_secs(1))?;

    let app = Router::new()
        .route("/checkout", get(query).layer(checkout))
        .route("/export", get(query).layer(export))
        .route("/metrics", get(async move || metrics.render()));

    let listener = TcpListener::bind(env::args().nth(1).unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
