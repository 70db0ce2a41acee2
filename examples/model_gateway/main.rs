//! A gateway to a model server, flooded with one tenant's batch work: first as it is, and then with tidegate.
//!
//! `cargo run --example model_gateway --features tower`

mod load;
mod model;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tidegate::http::AdmissionLayer;
use tidegate::{Engine, Priority};
use tokio::net::TcpListener;
use tower::BoxError;

use crate::model::{Model, QUOTA, SLOTS};

/// All that tidegate is told. A real gateway takes the tenant from its authentication.
fn admission() -> Result<AdmissionLayer, tidegate::Error> {
    let engine = Engine::builder().max_in_flight(SLOTS).max_rate(QUOTA.get().into()).build()?;
    let chat = engine.class("chat", Priority::Critical)?;
    let batch = engine.class("batch", Priority::Bulk)?;
    AdmissionLayer::from_fn(
        move |request| if request.uri.path() == "/chat" { chat.clone() } else { batch.clone() },
    )
    .key_header("x-tenant")
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("The model has {SLOTS} slots, and a quota of {QUOTA} calls a second.");
    for (name, layer) in [("Without tidegate", None), ("With tidegate", Some(admission()?))] {
        let model = Model::new();
        let mut app = gateway(serve(model.app()).await?);
        if let Some(layer) = layer {
            app = app.layer(layer);
        }
        println!("\n{name}:");
        let (report, use_of_slots) =
            tokio::join!(load::run(serve(app).await?), model.use_of_slots(load::RUN));
        println!("{report}  {:.0} % of the slots were at work", 100.0 * use_of_slots);
    }
    Ok(())
}

/// Passes each request on, and streams its answer back.
fn gateway(model_url: String) -> Router {
    let client = client();
    Router::new().fallback(async move |mut request: Request| {
        let uri = format!("{model_url}{}", request.uri().path());
        *request.uri_mut() = uri.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
        client.request(request).await.map_err(|_| StatusCode::BAD_GATEWAY)
    })
}

fn client() -> Client<HttpConnector, Body> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    Client::builder(TokioExecutor::new()).build(connector)
}

/// Serves on a free port, and gives the URL.
async fn serve(app: Router) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}
