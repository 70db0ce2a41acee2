//! An actix-web server with four workers behind one budget, whose handlers sleep or compute.
//!
//! ```sh
//! cargo run --release --example actix_server --features actix -- compute 127.0.0.1:3000
//! wrk -c 200 -d 30 http://127.0.0.1:3000/export &
//! curl -i http://127.0.0.1:3000/checkout      # still answers at once
//! ```

use std::error::Error;
use std::hint::black_box;
use std::time::Duration;

use actix_web::{App, HttpServer, web};
use cpu_time::ThreadTime;
use tidegate::actix::AdmissionMiddleware;
use tidegate::{Engine, Priority};
use tokio::sync::Semaphore;

/// Stands in for a database: 5 connections at 20 ms a query serve about 250 requests a second.
static CONNECTIONS: Semaphore = Semaphore::const_new(5);
const QUERY_TIME: Duration = Duration::from_millis(20);

/// One core serves about 250 requests a second.
const COMPUTE_TIME: Duration = Duration::from_millis(4);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let computes = match args.next().as_deref() {
        Some("compute") => true,
        Some("sleep") => false,
        _ => return Err("name the work, `sleep` or `compute`, and then an address if you like".into()),
    };
    let address = args.next().unwrap_or_else(|| "127.0.0.1:3000".into());

    let engine = Engine::builder().build()?;
    let checkout = engine.class("checkout", Priority::Critical)?;
    let export = engine.class("export", Priority::Bulk)?;
    let admission = AdmissionMiddleware::from_fn(move |request| match request.match_info().as_str() {
        "/checkout" => Some(checkout.clone()),
        "/export" => Some(export.clone()),
        _ => None,
    });

    let app = move || {
        App::new()
            .wrap(admission.clone())
            .route("/checkout", web::get().to(move || work(computes)))
            .route("/export", web::get().to(move || work(computes)))
    };
    let server = HttpServer::new(app).h1_allow_half_closed(false).workers(4).bind(&address);
    let server = server.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("listening on {}", server.addrs()[0]);
    Ok(server.run().await?)
}

async fn work(computes: bool) -> &'static str {
    if computes {
        let started = ThreadTime::now();
        while started.elapsed() < COMPUTE_TIME {
            black_box((0..1000_u64).map(black_box).sum::<u64>());
        }
    } else {
        let _connection = CONNECTIONS.acquire().await;
        tokio::time::sleep(QUERY_TIME).await;
    }
    "done\n"
}
