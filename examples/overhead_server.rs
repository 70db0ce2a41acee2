//! The smallest axum server, with one worker, bare or behind one layer. `scripts/layer-overhead` loads it.
//!
//! `cargo run --release --example overhead_server --features metrics,tower -- tidegate`

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusBuilder;
use tidegate::http::AdmissionLayer;
use tidegate::metrics::Publisher;
use tidegate::{Engine, Priority};
use tokio::net::TcpListener;
use tower::BoxError;
use tower::layer::util::Identity;
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::GlobalKeyExtractor;

// Like a real server's, each variant's process has several threads. In one that has a single thread, the
// allocator and the kernel skip their locks, and the congestion thread would be charged for that.
#[tokio::main(worker_threads = 1)]
async fn main() -> Result<(), BoxError> {
    let bare = Router::new().route("/", get(async || "hello\n"));
    let app = match std::env::args().nth(1).as_deref() {
        Some("bare") => bare,
        // What axum charges for any layer.
        Some("empty-layer") => bare.layer(Identity::new()),
        Some("tower_governor") => behind_governor(bare)?,
        Some("tidegate") => behind_tidegate(bare)?,
        _ => return Err("name one of: bare, empty-layer, tower_governor, tidegate".into()),
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service()).await?)
}

/// Its cheapest form: one key, and a quota that is never reached.
fn behind_governor(app: Router) -> Result<Router, BoxError> {
    let mut quota = GovernorConfigBuilder::default().key_extractor(GlobalKeyExtractor);
    let config = quota.per_nanosecond(1).burst_size(1_000_000).finish().ok_or("the quota is refused")?;
    Ok(app.layer(GovernorLayer::new(config)))
}

/// No setting, and metrics published each second.
fn behind_tidegate(app: Router) -> Result<Router, BoxError> {
    let engine = Engine::builder().build()?;
    let layer = AdmissionLayer::new(engine.class("hello", Priority::Normal)?);
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    Publisher::new(&engine).class_labels(1).spawn(Duration::from_secs(1))?;
    Ok(app.layer(layer).route("/metrics", get(async move || prometheus.render())))
}
