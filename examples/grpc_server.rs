//! A tonic server behind the gRPC layer. Its one service is written by hand, so that it needs no `protoc`.
//!
//! `cargo run --example grpc_server --features grpc -- 127.0.0.1:50051`
//!
//! `shop.Shop/Order` is critical and needs no setting. `shop.Shop/Report` is bulk and has a ceiling, so that a
//! third call in a row shows a refusal. The health service always answers.

use std::error::Error;

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use axum::routing::post;
use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use tidegate::grpc::AdmissionLayer;
use tidegate::{Engine, Priority};
use tokio::net::TcpListener;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

/// No compression, and a length of zero.
const EMPTY_MESSAGE: Bytes = Bytes::from_static(&[0; 5]);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());

    let engine = Engine::builder().build()?;
    let orders = engine.class("orders", Priority::Critical)?;
    let reports = engine.class_builder("reports", Priority::Bulk).max_rate(0.1).burst(2).build()?;
    let admission = AdmissionLayer::from_fn(move |request| match request.uri.path() {
        "/shop.Shop/Report" => reports.clone(),
        _ => orders.clone(),
    });

    let listener =
        TcpListener::bind(&address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("listening on {}", listener.local_addr()?);
    let (_reporter, health) = tonic_health::server::health_reporter();
    let services = Routes::from(Router::new().route("/shop.Shop/{method}", post(answer))).add_service(health);
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Server::builder().layer(admission).add_routes(services).serve_with_incoming(incoming).await?;
    Ok(())
}

async fn answer(_message: Bytes) -> impl IntoResponse {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, 0.into())]);
    let body = Full::new(EMPTY_MESSAGE).with_trailers(async { Some(Ok(trailers)) });
    ([("content-type", "application/grpc")], Body::new(body))
}
