//! A short wait for a permit, on a server and on the calling side, and the deadlines that bound it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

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
use crate::support::{Rig, endings, serve, until};

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn emptied(rig: &Rig, per_second: f64) -> Class {
    let class = rig.fixed("all", Priority::Normal, per_second, 1);
    class.try_admit().unwrap().ignore();
    class
}

/// Offers `arrivals(millisecond)` requests for `span`, and gives the wait of each that was served.
fn waits_of_served(rig: &Rig, app: &Router, span: u64, arrivals: impl Fn(u64) -> usize) -> Vec<Duration> {
    let (mut waiting, mut served) = (Vec::new(), Vec::new());
    for now in 0..span {
        waiting.extend((0..arrivals(now)).map(|_| (now, app.clone().oneshot(Request::new(Body::empty())))));
        waiting.retain_mut(|(since, response)| {
            let Some(response) = response.now_or_never() else { return true };
            if response.unwrap().status() == 200 {
                served.push(millis(now - *since));
            }
            false
        });
        rig.clock.advance(millis(1));
    }
    served
}

#[test]
fn a_burst_waits_and_a_lasting_overload_forms_no_standing_queue() {
    let rig = Rig::new();
    let layer = AdmissionLayer::new(rig.fixed("all", Priority::Normal, 200.0, 2)).wait(millis(100));
    let app = Router::new().fallback(async || ()).layer(layer);
    let bursts = |now| if now % 200 == 0 { 15 } else { 0 };
    assert_eq!(waits_of_served(&rig, &app, 2000, bursts).len(), 150);

    let waits = waits_of_served(&rig, &app, 10_000, |_| 1);
    let delayed = waits.iter().filter(|wait| **wait > millis(5)).count();
    assert!(waits.len() >= 1950 && delayed < waits.len() / 5, "{delayed} of {}", waits.len());
    assert!(waits.iter().all(|wait| *wait <= millis(100)));

    rig.clock.advance(millis(300));
    assert_eq!(waits_of_served(&rig, &app, 2000, bursts).len(), 150);
}

#[test]
fn a_request_waits_for_half_of_its_deadline_at_most() {
    let cases =
        [("300m", true), ("150m", false), ("150000u", false), ("1H", true), ("soon", true), ("0n", false)];
    for (timeout, is_served) in cases {
        let rig = Rig::new();
        let app = Router::new()
            .fallback(async || ())
            .layer(AdmissionLayer::new(emptied(&rig, 10.0)).wait(millis(5000)));
        let mut response =
            app.oneshot(Request::get("/").header("grpc-timeout", timeout).body(Body::empty()).unwrap());
        let status = (&mut response).now_or_never().unwrap_or_else(|| {
            rig.clock.advance(millis(101));
            response.now_or_never().unwrap()
        });
        assert_eq!(status.unwrap().status() == 200, is_served, "{timeout}");
    }
}

#[test]
fn a_grpc_call_whose_deadline_passed_while_it_waited_is_never_started() {
    let rig = Rig::new();
    let layer = tidegate::grpc::AdmissionLayer::new(emptied(&rig, 10.0)).wait(millis(500));
    let handler =
        service_fn(|_| -> std::future::Pending<Result<Response<Body>, Infallible>> { panic!("started") });
    let call =
        Request::post("/a.B/C").header("content-type", "application/grpc").header("grpc-timeout", "400m");
    let mut response = layer.layer(handler).oneshot(call.body(()).unwrap());
    assert!((&mut response).now_or_never().is_none());
    rig.clock.advance(millis(400));
    let status = tonic::Status::from_header_map(response.now_or_never().unwrap().unwrap().headers()).unwrap();
    assert_eq!(status.message(), "rejected by admission control: timeout");
}

#[tokio::test]
async fn a_caller_that_hangs_up_while_it_waits_is_never_started() {
    let rig = Rig::new();
    let class = emptied(&rig, 10.0);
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
        let rig = Rig::new();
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
            rig.clock.advance(millis(41));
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
    let class = rig.roomy("all", Priority::Normal);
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
