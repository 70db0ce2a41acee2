//! Bodies that take time: the service's own counts, and the caller's does not.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{FutureExt, poll, stream};
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::BodyExt;
use tidegate::Priority;
use tidegate::grpc::RequestBody;
use tidegate::http::AdmissionLayer;
use tokio::time::sleep;
use tonic::Code;
use tower::{BoxError, Layer, ServiceExt, service_fn};
use tower_http::timeout::TimeoutLayer;

use crate::grpc::{grpc_response, trailers};
use crate::support::{CANCELLED, IGNORED, OVERLOADED, Rig, SUCCEEDED, endings, millis, piped_body};

const MESSAGE: Bytes = Bytes::from_static(&[0, 0, 0, 0, 2, 8, 1]);

/// Moves the engine's clock and tokio's paused one.
async fn pass(rig: &Rig, time: Duration) {
    rig.clock.advance(time);
    sleep(time).await;
}

/// The latency of the one request that has ended, to within the histogram's precision.
#[track_caller]
fn assert_latency(rig: &mut Rig, expected: Duration) {
    rig.advance(Duration::from_secs(1));
    let latency = rig.engine.signal().latency_p50.unwrap();
    assert!(latency.abs_diff(expected) < expected / 10, "{latency:?}");
}

fn once(response: Response<Body>) -> impl FnMut() -> Response<Body> + Clone {
    let response = Arc::new(Mutex::new(Some(response)));
    move || response.lock().unwrap().take().unwrap()
}

async fn body_of(layer: AdmissionLayer, response: Response<Body>) -> Body {
    let mut response = once(response);
    let handler = service_fn(move |_| std::future::ready(Ok::<_, Infallible>(response())));
    Body::new(layer.layer(handler).oneshot(Request::new(Body::empty())).await.unwrap().into_body())
}

#[tokio::test(start_paused = true)]
async fn latency_lasts_until_the_first_chunk_or_a_timed_bodys_end_and_is_never_the_readers() {
    for (is_timed, latency) in [(false, 150), (true, 300)] {
        let mut rig = Rig::classic();
        let class = rig.class("all", Priority::Normal);
        let (rows, body) = piped_body();
        let layer = AdmissionLayer::new(class.clone()).time_body(move |_| is_timed);
        let mut body = body_of(layer, Response::new(body)).await;
        for _ in 0..2 {
            pass(&rig, millis(60)).await;
            assert!(body.frame().now_or_never().is_none());
            pass(&rig, millis(150)).await;
            rows.send(Frame::data("row".into())).unwrap();
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "row");
        }
        assert_eq!(class.snapshot().in_flight, 1);
        drop(rows);
        assert!(body.frame().await.is_none());
        assert_eq!(endings(&class), SUCCEEDED);
        assert_latency(&mut rig, millis(latency));
    }
}

#[tokio::test]
async fn a_body_ends_its_permit_however_it_ends() {
    let endless = || Body::from_stream(stream::repeat_with(|| Ok::<_, String>("four")));
    let cases = [
        (Response::new(Body::empty()), SUCCEEDED),
        (Response::new(Body::from("whole")), SUCCEEDED),
        (Response::builder().header("content-length", 4).body(endless()).unwrap(), SUCCEEDED),
        (Response::builder().status(503).body(endless()).unwrap(), OVERLOADED),
        (Response::new(Body::from_stream(stream::iter([Err::<Bytes, _>("timed out")]))), OVERLOADED),
        (Response::new(endless()), CANCELLED),
    ];
    for (index, (response, expected)) in cases.into_iter().enumerate() {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Normal);
        body_of(AdmissionLayer::new(class.clone()), response).await.frame().await;
        assert_eq!(endings(&class), expected, "case {index}");
    }
}

#[tokio::test]
async fn a_response_whose_body_nobody_asks_for_has_its_heads_outcome() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    for body in [Body::from("whole"), piped_body().1] {
        drop(body_of(AdmissionLayer::new(class.clone()), Response::new(body)).await);
    }
    assert_eq!(endings(&class), [2, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_senders_time_is_no_latency_whichever_task_reads_whichever_body() {
    let mut rig = Rig::classic();
    let clock = rig.clock.clone();
    let handler = service_fn(move |request: Request<RequestBody<_>>| {
        let (reading, clock) = (tokio::spawn(request.into_body().collect()), clock.clone());
        async move {
            let _: Result<_, BoxError> = reading.await.unwrap();
            clock.advance(millis(3));
            Ok::<_, Infallible>(Response::new(String::new()))
        }
    });
    let (sender, body) = piped_body();
    let body = http_body_util::Limited::new(body, 100);
    let service = AdmissionLayer::new(rig.class("all", Priority::Normal)).layer(handler);
    let response = tokio::spawn(service.oneshot(Request::post("/").body(body).unwrap()));
    sleep(millis(1)).await;
    pass(&rig, millis(80)).await;
    drop(sender);
    response.await.unwrap().unwrap();
    assert_latency(&mut rig, millis(3));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_inside_the_layer_is_an_overload_unless_the_sender_caused_it() {
    for status in [StatusCode::REQUEST_TIMEOUT, StatusCode::GATEWAY_TIMEOUT] {
        let (_silent, unsent) = piped_body();
        for (body, expected) in
            [(Body::empty(), OVERLOADED), (Body::from("{}"), OVERLOADED), (unsent, IGNORED)]
        {
            let mut rig = Rig::classic();
            let class = rig.class("all", Priority::Normal);
            let app = Router::new()
                .fallback(async |_: Bytes| std::future::pending::<()>().await)
                .layer(TimeoutLayer::with_status_code(status, millis(50)))
                .layer(AdmissionLayer::new(class.clone()));
            let response = app.oneshot(Request::post("/").body(body).unwrap()).await.unwrap();
            assert_eq!((response.status(), endings(&class)), (status, expected));
            assert_eq!(rig.hears_overload(), expected == OVERLOADED);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_sender_that_finishes_just_before_the_timeout_causes_no_overload() {
    let mut rig = Rig::classic();
    let app = Router::new()
        .fallback(async |_: Bytes| sleep(millis(20)).await)
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, millis(1000)))
        .layer(AdmissionLayer::new(rig.class("all", Priority::Normal)));
    let (sender, body) = piped_body();
    let mut response = app.oneshot(Request::post("/").body(body).unwrap());
    assert!(poll!(&mut response).is_pending());
    pass(&rig, millis(990)).await;
    drop(sender);
    assert_eq!(response.await.unwrap().status(), 408);
    assert!(!rig.hears_overload());
}

#[tokio::test]
async fn a_few_failures_among_untimed_requests_are_a_few() {
    for (mut rig, failing_in_100, is_overload) in
        [(Rig::new(), 1, false), (Rig::classic(), 1, false), (Rig::classic(), 50, true)]
    {
        let class =
            rig.engine.class_builder("uploads", Priority::Normal).initial_rate(1000.0).build().unwrap();
        let status = async |uri: http::Uri| uri.path()[1..].parse::<StatusCode>().unwrap();
        let app = Router::new()
            .fallback(status)
            .layer(AdmissionLayer::new(class.clone()).untimed(|_| true).wait(Duration::ZERO));
        let mut heard = false;
        for number in 1..=3000 {
            let fails = number > 1000 && number * failing_in_100 % 100 < failing_in_100;
            let path = if fails { "/503" } else { "/200" };
            let upload = Request::put(path).body(Body::empty()).unwrap();
            app.clone().oneshot(upload).await.unwrap();
            rig.advance(millis(10));
            heard |= rig.engine.signal().cause == tidegate::Cause::Errors;
        }
        assert_eq!(heard, is_overload);
        assert!(is_overload || class.snapshot().rejected.total() == 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_unary_call_whose_end_comes_late_is_timed_and_an_idle_stream_is_not() {
    for (late, is_timed) in [(millis(10), true), (millis(200), false)] {
        let mut rig = Rig::classic();
        let class = rig.class("all", Priority::Normal);
        let handler = service_fn(async |request: Request<RequestBody<Body>>| {
            request.into_body().collect().await.unwrap();
            rig.clock.advance(millis(3));
            Ok::<_, Infallible>(tonic::Status::ok("").into_http::<Body>())
        });
        let (sender, body) = piped_body();
        sender.send(Frame::data(MESSAGE)).unwrap();
        let mut call = Box::pin(
            tidegate::grpc::AdmissionLayer::new(class.clone()).layer(handler).oneshot(Request::new(body)),
        );
        tokio::time::timeout(millis(1), &mut call).await.unwrap_err();
        pass(&rig, late).await;
        drop(sender);
        call.await.unwrap();
        assert_eq!(endings(&class), SUCCEEDED);
        rig.advance(millis(1000));
        assert_eq!(
            rig.engine.signal().latency_p50.map(|latency| latency < millis(4)),
            is_timed.then_some(true)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn callers_that_stop_sending_or_reading_leave_the_learned_limit_to_others() {
    let mut rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let rows = async |_: Bytes| Body::from_stream(stream::repeat(Ok::<_, String>("row")));
    let app = Router::new().fallback(rows).layer(AdmissionLayer::new(class.clone()));
    let mut stalled = Vec::new();
    for number in 0..600 {
        let (sender, unsent) = piped_body();
        let body = if number % 3 == 0 { unsent } else { Body::empty() };
        let response = tokio::spawn(app.clone().oneshot(Request::post("/").body(body).unwrap()));
        sleep(millis(50)).await;
        if number % 3 == 2 {
            let mut body = response.now_or_never().expect("no wait").unwrap().unwrap().into_body();
            rig.advance(millis(5));
            body.frame().await.expect("no refusal").unwrap();
        } else {
            stalled.push((sender, response));
        }
        rig.advance(millis(50));
    }
    assert_eq!((class.snapshot().in_flight, class.snapshot().rejected.total()), (400, 0));
}

async fn stream_ending_in(layer: &tidegate::grpc::AdmissionLayer, code: Code, meanwhile: impl FnOnce()) {
    let (sender, body) = piped_body();
    let mut response = once(grpc_response(body));
    let handler = service_fn(move |_| std::future::ready(Ok::<_, Infallible>(response())));
    let body = layer.layer(handler).oneshot(Request::new(Body::empty())).await.unwrap().into_body();
    meanwhile();
    sender.send(Frame::data(MESSAGE)).unwrap();
    sender.send(Frame::trailers(trailers(code))).unwrap();
    drop(sender);
    body.collect().await.unwrap();
}

#[tokio::test]
async fn a_grpc_stream_has_the_outcome_of_its_trailers() {
    for (code, expected) in
        [(Code::Ok, SUCCEEDED), (Code::Unavailable, OVERLOADED), (Code::NotFound, IGNORED)]
    {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Normal);
        let layer = tidegate::grpc::AdmissionLayer::new(class.clone());
        stream_ending_in(&layer, code, || assert_eq!(class.snapshot().in_flight, 1)).await;
        assert_eq!(endings(&class), expected);
    }
}

#[tokio::test]
async fn a_stream_that_fails_in_its_trailers_counts_once() {
    // The classic law tolerates 10 %. Counted as successes too, 21 failures of 200 would be 9.5 %.
    for (failures, is_overload) in [(19, false), (21, true)] {
        let mut rig = Rig::classic();
        let layer = tidegate::grpc::AdmissionLayer::new(rig.fixed("all", Priority::Normal, 100.0, 1000));
        for number in 0..200 {
            stream_ending_in(&layer, if number < failures { Code::Unavailable } else { Code::Ok }, || ())
                .await;
        }
        assert_eq!(rig.hears_overload(), is_overload);
    }
}
