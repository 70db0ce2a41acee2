//! A shop in front of an inventory. Each request's priority travels from the one to the other.
//!
//! `cargo run --example two_services --features reqwest -- 127.0.0.1:8080`
//!
//! `/checkout` is critical and `/crawl` is bulk: flood the second, and the first still answers. `/export`
//! has a ceiling, so that a third call in a row shows a rejection.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use reqwest::{Client, Method, Request, Url};
use tidegate::client::{Throttle, ThrottleLayer};
use tidegate::http::{AdmissionLayer, current_priority};
use tidegate::{Engine, Priority};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tower::{BoxError, Layer, ServiceExt};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());

    let internal = TcpListener::bind("127.0.0.1:0").await?;
    let inventory_url = format!("http://{}", internal.local_addr()?).parse()?;
    tokio::spawn(axum::serve(internal, inventory()?).into_future());

    let public =
        TcpListener::bind(&address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("listening on {}", public.local_addr()?);
    Ok(axum::serve(public, shop(inventory_url)?).await?)
}

/// Has one route, so only the header tells it what matters. Only the shop can reach it.
fn inventory() -> Result<Router, BoxError> {
    let engine = Engine::builder().build()?;
    let travelling = [engine.class("critical", Priority::Critical)?, engine.class("bulk", Priority::Bulk)?];
    let admission =
        AdmissionLayer::new(engine.class("normal", Priority::Normal)?).trust_priority(travelling, |_| true);

    let database = Arc::new(Semaphore::new(4));
    let stock = async move || {
        let _connection = database.acquire_owned().await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        format!("in stock, looked up as {}\n", current_priority().unwrap_or(Priority::Normal))
    };
    Ok(Router::new().route("/", get(stock)).layer(admission))
}

/// Faces the public, so it goes by the route and does not read the header.
fn shop(inventory_url: Url) -> Result<Router, BoxError> {
    let calls = Engine::builder().build()?;
    let client = ThrottleLayer::new(calls.class("bulk", Priority::Bulk)?)
        .follow_priority([calls.class("critical", Priority::Critical)?])
        .send_priority()
        .layer(Client::builder().timeout(Duration::from_secs(1)).no_proxy().build()?);
    let page =
        get(async move || ask(client, inventory_url).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE));

    let engine = Engine::builder().build()?;
    let checkout = engine.class("checkout", Priority::Critical)?;
    let crawl = engine.class("crawl", Priority::Bulk)?;
    let export = engine.class_builder("export", Priority::Bulk).max_rate(0.1).burst(2).build()?;
    Ok(Router::new()
        .route("/checkout", page.clone().layer(AdmissionLayer::new(checkout)))
        .route("/crawl", page.clone().layer(AdmissionLayer::new(crawl)))
        .route("/export", page.layer(AdmissionLayer::new(export))))
}

async fn ask(client: Throttle<Client>, url: Url) -> Result<String, BoxError> {
    Ok(client.oneshot(Request::new(Method::GET, url)).await?.error_for_status()?.text().await?)
}
