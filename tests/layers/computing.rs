//! Handlers that compute without awaiting, on real sockets. Computing moves the manual clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Priority};
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceExt;

use crate::grpc::{about, connect_renamed, restore_name};
use crate::support::{Rig, listen, serve};

const WORK: Duration = Duration::from_millis(2);
const FLOODERS: u32 = 100;

/// What the server spends on a refusal.
const REFUSAL: Duration = Duration::from_micros(50);

async fn a_flood_leaves_critical_requests_quick(http2: bool, body: &'static str) {
    let rig = Rig::new();
    let critical = rig.engine.class("critical", Priority::Critical).unwrap();
    let bulk = rig.engine.class("bulk", Priority::Bulk).unwrap();
    let clock = rig.clock.clone();
    let rig = Arc::new(Mutex::new(rig));
    let advance = move |time| rig.lock().unwrap().advance(time);
    let layer =
        AdmissionLayer::from_fn(
            move |request| if request.uri.path() == "/bulk" { bulk.clone() } else { critical.clone() },
        );
    let compute = advance.clone();
    let url = serve(Router::new().fallback(async move |_: Bytes| compute(WORK)).layer(layer)).await;

    let mut connector = hyper_util::client::legacy::connect::HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).http2_only(http2).build(connector);
    let send = async |path: &str| {
        let request = Request::post(format!("{url}{path}")).body(Body::from(body)).unwrap();
        client.request(request).await.unwrap().status()
    };
    while clock.now() < Duration::from_secs(3) {
        assert_eq!([send("/critical").await, send("/bulk").await], [StatusCode::OK; 2]);
        advance(8 * WORK);
    }

    let is_over = AtomicBool::new(false);
    let flood = join_all((0..FLOODERS).map(async |_| {
        while !is_over.load(Ordering::Relaxed) {
            if send("/bulk").await != StatusCode::OK {
                advance(REFUSAL);
            }
        }
    }));
    let shopper = async {
        let mut latencies = Vec::new();
        while clock.now() < Duration::from_secs(5) {
            let sent = clock.now();
            let status = send("/critical").await;
            if sent > Duration::from_secs(4) {
                assert_eq!(status, StatusCode::OK);
                latencies.push(clock.now() - sent);
            }
        }
        is_over.store(true, Ordering::Relaxed);
        latencies
    };
    let (_, mut latencies) = tokio::join!(flood, shopper);
    latencies.sort();
    // With no limiter, each would wait for all of the flood.
    assert!(latencies[latencies.len() / 2] < WORK * FLOODERS / 3, "{latencies:?}");
}

#[tokio::test]
async fn a_computing_flood_over_http1_is_shed() {
    a_flood_leaves_critical_requests_quick(false, "").await;
}

#[tokio::test]
async fn a_computing_flood_of_posts_over_http1_is_shed() {
    a_flood_leaves_critical_requests_quick(false, "{}").await;
}

#[tokio::test]
async fn a_computing_flood_over_http2_is_shed() {
    a_flood_leaves_critical_requests_quick(true, "").await;
}

#[tokio::test]
async fn grpc_calls_that_queue_in_the_runtime_are_in_flight() {
    let rig = Rig::new();
    let class = rig.fixed("all", Priority::Normal, 1.0, 1000);
    let most = Arc::new(Mutex::new(0));
    let compute = {
        let (clock, class, most) = (rig.clock.clone(), class.clone(), most.clone());
        tower::util::MapRequestLayer::new(move |request| {
            clock.advance(WORK);
            let mut most = most.lock().unwrap();
            *most = class.snapshot().in_flight.max(*most);
            request
        })
    };
    let (listener, address) = listen().await;
    let server = tonic::transport::Server::builder()
        .layer(tidegate::grpc::AdmissionLayer::new(class))
        .layer(compute)
        .layer(restore_name());
    let incoming = tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
    tokio::spawn(
        { server }.add_service(tonic_health::server::health_reporter().1).serve_with_incoming(incoming),
    );
    let client = HealthClient::new(connect_renamed(address).await);

    join_all((0..100).map(async |_| client.clone().check(about("")).await.unwrap())).await;
    assert!(*most.lock().unwrap() >= 20, "{most:?}");
}

fn computing(rig: &Rig, class: Class) -> Router {
    let clock = rig.clock.clone();
    let compute =
        async move |uri: http::Uri| clock.advance(Duration::from_micros(uri.path()[1..].parse().unwrap()));
    Router::new().fallback(compute).layer(AdmissionLayer::new(class))
}

#[test]
fn only_a_thread_whose_handlers_are_costly_yields() {
    let rig = Rig::new();
    let app = computing(&rig, rig.fixed("all", Priority::Normal, 1.0, 1_000_000));
    let yields = |micros: u32, requests: usize| {
        let yielded = |_: &usize| {
            let mut response =
                app.clone().oneshot(Request::get(format!("/{micros}")).body(Body::empty()).unwrap());
            (&mut response).now_or_never().is_none() && response.now_or_never().is_some()
        };
        (0..requests).filter(yielded).count()
    };
    assert_eq!(yields(40, 1000), 0);
    assert!(yields(500, 200) >= 130);
    yields(0, 2000);
    assert_eq!(yields(0, 1000), 0);
}

#[tokio::test]
async fn a_second_poll_does_not_end_the_yield_and_a_request_that_expires_in_it_is_not_started() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let app = computing(&rig, class.clone());
    let request = || Request::get("/2000").header("grpc-timeout", "50m").body(Body::empty()).unwrap();
    for _ in 0..70 {
        assert_eq!(app.clone().oneshot(request()).await.unwrap().status(), 200);
    }
    let mut response = app.clone().oneshot(request());
    assert!(
        futures_util::poll!(&mut response).is_pending() && futures_util::poll!(&mut response).is_pending()
    );
    rig.clock.advance(Duration::from_millis(50));
    let expired = rig.clock.now();
    assert_eq!((response.await.unwrap().status().as_u16(), rig.clock.now()), (503, expired));
    assert_eq!(
        (class.snapshot().rejected.get(tidegate::Reason::Deadline), class.snapshot().cancelled),
        (1, 0)
    );

    class.set_shadow(true);
    let mut response = app.oneshot(request());
    assert!(futures_util::poll!(&mut response).is_pending());
    rig.clock.advance(Duration::from_millis(50));
    assert_eq!(response.await.unwrap().status(), 200);
}
