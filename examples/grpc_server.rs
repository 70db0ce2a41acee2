//! A tonic server behind the gRPC layer. It serves the standard health service, so it needs no `protoc`.
//!
//! `cargo run --example grpc_server --features grpc -- 127.0.0.1:50051`
//!
//! `Check` is critical and finds its own rate. `Watch` is bulk and has a ceiling, so that a third call in a
//! row shows a rejection.

use std::error::Error;

use tidegate::grpc::AdmissionLayer;
use tidegate::{Engine, Priority};
use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());

    let engine = Engine::builder().build()?;
    let check = engine.class("check", Priority::Critical)?;
    let watch = engine.class_builder("watch", Priority::Bulk).max_rate(0.1).burst(2).build()?;
    let admission = AdmissionLayer::from_fn(move |request| match request.uri.path() {
        "/grpc.health.v1.Health/Watch" => watch.clone(),
        _ => check.clone(),
    });

    let listener =
        TcpListener::bind(&address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("listening on {}", listener.local_addr()?);
    let (_reporter, health) = tonic_health::server::health_reporter();
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Server::builder().layer(admission).add_service(health).serve_with_incoming(incoming).await?;
    Ok(())
}
