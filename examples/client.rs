//! A reqwest client that spares its downstream: 200 tasks call a server that can take 8 requests at a time,
//! first as fast as they can, and then through the client layer.
//!
//! `cargo run --example client --features reqwest`

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use reqwest::{Client, Method, Request, Response, Url};
use tidegate::client::ThrottleLayer;
use tidegate::{Engine, Priority, Rejected};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tower::{BoxError, Layer, Service, ServiceExt};

const TASKS: usize = 200;
const RUN: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = start_downstream().await?;
    // The timeout is inside the layer, which therefore sees it and counts an overload.
    let plain = Client::builder().timeout(Duration::from_secs(1)).no_proxy().build()?;

    let downstream = Engine::builder().build()?;
    let imports = downstream.class("imports", Priority::Normal)?;
    let throttled = ThrottleLayer::new(imports).layer(plain.clone());

    println!("plain:     {:?}", hammer(plain, &url).await);
    println!("throttled: {:?}", hammer(throttled, &url).await);
    Ok(())
}

#[derive(Debug, Default)]
struct Tally {
    succeeded: u32,
    failed_downstream: u32,
    never_sent: u32,
}

async fn hammer(
    client: impl Service<Request, Response = Response, Error: Into<BoxError>> + Clone,
    url: &Url,
) -> Tally {
    let tally = std::cell::RefCell::new(Tally::default());
    let start = Instant::now();
    let task = async || {
        while start.elapsed() < RUN {
            let reply = client.clone().oneshot(Request::new(Method::GET, url.clone())).await;
            match reply.map_err(Into::<BoxError>::into) {
                Ok(response) if response.status().is_success() => tally.borrow_mut().succeeded += 1,
                Ok(_) => tally.borrow_mut().failed_downstream += 1,
                Err(error) => match error.downcast_ref::<Rejected>() {
                    // A refusal can come at once, so a loop that did not pause would spin.
                    Some(rejected) => {
                        tally.borrow_mut().never_sent += 1;
                        tokio::time::sleep(rejected.retry_after().min(RUN.saturating_sub(start.elapsed())))
                            .await;
                    }
                    None => tally.borrow_mut().failed_downstream += 1,
                },
            }
        }
    };
    futures_util::future::join_all((0..TASKS).map(|_| task())).await;
    tally.into_inner()
}

/// A server with no limiter of its own: 8 workers of 20 ms, and a 503 when all are busy.
async fn start_downstream() -> Result<Url, BoxError> {
    let workers = Arc::new(Semaphore::new(8));
    let work = async move || match workers.try_acquire_owned() {
        Ok(_worker) => {
            tokio::time::sleep(Duration::from_millis(20)).await;
            StatusCode::OK
        }
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?).parse()?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(work)).into_future());
    Ok(url)
}
