//! A short wait for a permit, on a server and on the calling side, and the deadlines that bound it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::Body;
use futures_util::FutureExt;
use http::{Request, Response};
use tidegate::client::ThrottleLayer;
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Priority};
use tokio::io::AsyncWriteExt;
use tonic::Code;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt, service_fn};

use crate::connections::connect;
use crate::grpc::{about, serve_health};
use crate::support::{Rig, endings, millis, serve, until};

fn emptied(rig: &Rig, per_second: f64) -> Class {
    let class = rig.fixed("all", Priority::Normal, per_second, 1);
    class.try_admit().unwrap().ignore();
    class
}

#[test]
fn a_deadline_in_any_of_three_headers_shortens_the_wait_and_nothing_lengthens_it() {
    let cases = [
        ("grpc-timeout", "900m", 5000, true),
        ("grpc-timeout", "90m", 5000, false),
        ("grpc-timeout", "90000u", 5000, false),
        ("grpc-timeout", "0n", 5000, false),
        ("grpc-timeout", "soon", 5000, true),
        ("grpc-timeout", "1H", 50, false),
        ("connect-timeout-ms", "900", 5000, true),
        ("connect-timeout-ms", "90", 5000, false),
        ("connect-timeout-ms", "99999999999", 5000, true),
        ("x-envoy-expected-rq-timeout-ms", "90", 5000, false),
        ("x-envoy-expected-rq-timeout-ms", "0", 5000, true),
    ];
    for (name, value, longest, is_served) in cases {
        let mut rig = Rig::new();
        let layer = AdmissionLayer::new(emptied(&rig, 10.0)).wait(millis(longest));
        let app = Router::new().fallback(async || ()).layer(layer);
        let mut response = app.oneshot(Request::get("/").header(name, value).body(Body::empty()).unwrap());
        let status = (&mut response).now_or_never().unwrap_or_else(|| {
            rig.advance(millis(101));
            response.now_or_never().unwrap()
        });
        assert_eq!(status.unwrap().status() == 200, is_served, "{name}: {value}");
    }
}

#[test]
fn a_grpc_call_whose_deadline_passed_while_it_waited_is_never_started() {
    let mut rig = Rig::new();
    let layer = tidegate::grpc::AdmissionLayer::new(emptied(&rig, 10.0)).wait(millis(500));
    let handler =
        service_fn(|_| -> std::future::Pending<Result<Response<Body>, Infallible>> { panic!("started") });
    let call =
        Request::post("/a.B/C").header("content-type", "application/grpc").header("grpc-timeout", "400m");
    let mut response = layer.layer(handler).oneshot(call.body(Body::empty()).unwrap());
    assert!((&mut response).now_or_never().is_none());
    rig.advance(millis(400));
    let status = tonic::Status::from_header_map(response.now_or_never().unwrap().unwrap().headers()).unwrap();
    assert_eq!(status.code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn a_caller_that_hangs_up_while_it_waits_is_never_started() {
    let rig = Rig::new();
    let class = emptied(&rig, 100.0);
    let started = Arc::new(AtomicUsize::new(0));
    let count = started.clone();
    let handler = async move || _ = count.fetch_add(1, Relaxed);
    let url =
        serve(Router::new().fallback(handler).layer(AdmissionLayer::new(class.clone()).wait(millis(500))))
            .await;
    let mut socket = connect(&url).await;
    socket.write_all(b"GET / HTTP/1.1\r\nhost: test\r\n\r\n").await.unwrap();

    let (_reporter, channel) =
        serve_health(tidegate::grpc::AdmissionLayer::new(class.clone()).wait(millis(500))).await;
    let call = tokio::spawn(async { HealthClient::new(channel).check(about("")).await });
    until("both wait", || class.snapshot().waiters == 2).await;
    drop(socket);
    call.abort();
    until("both have left", || class.snapshot().waiters == 0).await;
    assert_eq!((started.load(Relaxed), class.snapshot().admitted), (0, 1));
}

#[test]
fn a_waiter_starts_when_a_place_in_flight_comes_free() {
    let rig = Rig::new();
    let class = rig.engine.class_builder("all", Priority::Normal).max_in_flight(1).build().unwrap();
    let app = Router::new().fallback(async || ()).layer(AdmissionLayer::new(class.clone()).wait(millis(50)));
    let running = class.try_admit().unwrap();
    let mut response = app.oneshot(Request::new(Body::empty()));
    assert!((&mut response).now_or_never().is_none());
    running.success();
    assert_eq!(response.now_or_never().unwrap().unwrap().status(), 200);
}

#[test]
fn an_outgoing_call_fails_within_its_deadline_or_carries_what_is_left() {
    for (per_second, expected) in [(0.5, None), (25.0, Some("59000000n"))] {
        let mut rig = Rig::new();
        let echo = service_fn(async |request: Request<Body>| {
            let mut response = Response::new(Body::empty());
            *response.headers_mut() = request.headers().clone();
            Ok::<_, Infallible>(response)
        });
        let client = ThrottleLayer::new(emptied(&rig, per_second)).wait(millis(5000)).layer(echo);
        let call =
            Request::post("/").header("content-type", "application/grpc").header("grpc-timeout", "100m");
        let mut response = client.oneshot(call.body(Body::empty()).unwrap());
        let response = (&mut response).now_or_never().unwrap_or_else(|| {
            rig.advance(millis(41));
            response.now_or_never().unwrap()
        });
        assert_eq!(
            response.unwrap().headers().get("grpc-timeout").map(|left| left.to_str().unwrap()),
            expected
        );
    }
}

#[tokio::test]
async fn a_tonic_servers_own_timeout_is_an_overload_to_its_caller() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let (listener, address) = crate::support::listen().await;
    let hang =
        tower::util::MapFutureLayer::new(|_| std::future::pending::<Result<Response<Body>, Infallible>>());
    let mut server = tonic::transport::Server::builder().timeout(millis(10)).layer(hang);
    let incoming = tonic::transport::server::TcpIncoming::from(listener);
    tokio::spawn(server.add_service(tonic_health::server::health_reporter().1).serve_with_incoming(incoming));
    let channel = tonic::transport::Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();

    let status = HealthClient::new(ThrottleLayer::new(class.clone()).layer(channel)).check(about("")).await;
    assert_eq!((status.unwrap_err().code(), endings(&class)), (Code::Cancelled, crate::support::OVERLOADED));
}
