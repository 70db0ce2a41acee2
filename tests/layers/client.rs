//! The calling side, around hyper, reqwest and tonic.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::any;
use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tidegate::client::ThrottleLayer;
use tidegate::{Priority, Reason, Rejected};
use tonic::Code;
use tonic_health::pb::health_client::HealthClient;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};

use crate::grpc::{about, serve_health};
use crate::support::{AT_ONCE, IGNORED, OVERLOADED, Rig, SUCCEEDED, endings, http_client, piped_body, serve};

async fn serve_statuses() -> String {
    let status = async |Path(code): Path<u16>| (StatusCode::from_u16(code).unwrap(), "a body");
    serve(Router::new().route("/hang", any(std::future::pending::<()>)).route("/{code}", any(status))).await
}

async fn answer(_: Request<Body>) -> Result<Response<Body>, BoxError> {
    Ok(Response::default())
}

fn reason(error: BoxError) -> Reason {
    error.downcast::<Rejected>().unwrap().reason()
}

#[tokio::test]
async fn hyper_and_reqwest_report_each_status_and_pass_it_on() {
    let url = serve_statuses().await;
    for (code, expected) in [(200, SUCCEEDED), (429, OVERLOADED), (503, OVERLOADED), (404, IGNORED)] {
        let rig = Rig::new();
        let [by_hyper, by_reqwest] = ["hyper", "reqwest"].map(|name| rig.class(name, Priority::Normal));
        let url = format!("{url}/{code}");

        let hyper =
            ThrottleLayer::new(by_hyper.clone()).layer(Client::builder(TokioExecutor::new()).build_http());
        let response = hyper.oneshot(Request::get(&url).body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), code);
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "a body");

        let reqwest = ThrottleLayer::new(by_reqwest.clone()).layer(http_client());
        let response = reqwest.oneshot(http_client().get(&url).build().unwrap()).await.unwrap();
        assert_eq!((response.status().as_u16(), response.url().as_str()), (code, &*url));
        assert_eq!(response.content_length(), Some(6));
        assert_eq!(response.text().await.unwrap(), "a body");
        assert_eq!([endings(&by_hyper), endings(&by_reqwest)], [expected; 2], "{code}");
    }
}

#[tokio::test]
async fn a_timeout_is_an_overload_and_keeps_its_error() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let request = http_client().get(serve_statuses().await + "/hang").timeout(Duration::from_millis(10));
    let client = ThrottleLayer::new(class.clone()).layer(http_client());
    let error = client.oneshot(request.build().unwrap()).await.unwrap_err();
    assert!(error.downcast::<reqwest::Error>().unwrap().is_timeout());
    assert_eq!(endings(&class), OVERLOADED);
}

#[tokio::test]
async fn a_request_that_reqwest_refuses_to_send_is_no_overload() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let request = reqwest::Request::new(http::Method::GET, "unknown:scheme".parse().unwrap());
    ThrottleLayer::new(class.clone()).layer(http_client()).oneshot(request).await.unwrap_err();
    assert_eq!(endings(&class), IGNORED);
}

#[tokio::test]
async fn with_no_wait_a_request_without_a_token_fails_fast() {
    let rig = Rig::new();
    let client = ThrottleLayer::new(rig.fixed("all", Priority::Normal, 1.0, 3))
        .wait(AT_ONCE)
        .layer(service_fn(answer));
    let replies = (0..100).map(|_| client.clone().oneshot(Request::default()).now_or_never().unwrap());
    assert_eq!(replies.filter_map(Result::err).map(reason).collect::<Vec<_>>(), [Reason::Rate; 97]);
}

#[tokio::test]
async fn a_waiting_request_goes_when_its_token_is_due() {
    for longest in [Duration::from_secs(5), Duration::MAX] {
        let mut rig = Rig::new();
        let class = rig.fixed("all", Priority::Normal, 10.0, 1);
        class.try_admit().unwrap().ignore();
        let client = ThrottleLayer::new(class.clone()).wait(longest).layer(service_fn(answer));
        let mut waiting = client.oneshot(Request::default());
        assert!((&mut waiting).now_or_never().is_none());
        assert_eq!((class.snapshot().waiters, class.snapshot().in_flight), (1, 0));
        rig.advance(Duration::from_millis(101));
        assert_eq!(waiting.await.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn a_wait_ends_at_its_limit_and_holds_no_slot_of_the_client() {
    let mut rig = Rig::new();
    let (paused, open) =
        (rig.fixed("paused", Priority::Bulk, 10.0, 1), rig.class("open", Priority::Critical));
    paused.try_admit().unwrap().ignore();
    let slow = paused.clone();
    let pick = move |request: &http::request::Parts| {
        if request.uri == "/open" { open.clone() } else { slow.clone() }
    };
    let client = ServiceBuilder::new()
        .layer(ThrottleLayer::from_fn(pick).wait(Duration::from_secs(2)))
        .concurrency_limit(1)
        .service_fn(answer);

    let mut waiting = client.clone().oneshot(Request::default());
    assert!((&mut waiting).now_or_never().is_none());
    let overtaking = client.oneshot(Request::get("/open").body(Body::empty()).unwrap());
    assert_eq!(overtaking.now_or_never().unwrap().unwrap().status(), 200);

    paused.override_rate(0.0, None).unwrap();
    rig.advance(Duration::from_secs(3));
    assert!(matches!(reason(waiting.await.unwrap_err()), Reason::Timeout | Reason::Paused));
}

#[tokio::test]
async fn an_outgoing_upload_holds_its_place_and_gives_no_latency() {
    for (body, is_timed, is_upload) in [
        (Body::from(vec![0; 1 << 20]), false, false),
        (Body::from(vec![0; 2 << 20]), false, true),
        (piped_body().1, false, true),
        (piped_body().1, true, false),
    ] {
        let mut rig = Rig::classic();
        let class = rig.class("all", Priority::Normal);
        let downstream = {
            let (class, clock) = (class.clone(), rig.clock.clone());
            service_fn(move |request| {
                assert_eq!(class.snapshot().in_flight, 1);
                clock.advance(Duration::from_millis(20));
                answer(request)
            })
        };
        let client = ThrottleLayer::new(class).time_uploads(is_timed).layer(downstream);
        client.oneshot(Request::put("/").body(body).unwrap()).await.unwrap();
        rig.advance(Duration::from_secs(1));
        assert_eq!(rig.engine.signal().latency_p50.is_none(), is_upload);
    }
}

#[tokio::test]
async fn tonic_honours_a_pushback_without_calling_the_server() {
    let (server, caller) = (Rig::new(), Rig::new());
    let (served, sent) =
        (server.fixed("all", Priority::Normal, 0.5, 1), caller.class("all", Priority::Normal));
    let (_reporter, channel) =
        serve_health(tidegate::grpc::AdmissionLayer::new(served.clone()).wait(AT_ONCE)).await;
    let mut client = HealthClient::new(ThrottleLayer::new(sent.clone()).wait(AT_ONCE).layer(channel));

    client.check(about("")).await.unwrap();
    for _ in 0..5 {
        assert_eq!(client.check(about("")).await.unwrap_err().code(), Code::Unavailable);
    }
    assert_eq!((endings(&sent), served.snapshot().rejected.total()), ([1, 1, 0, 0], 1));

    [server, caller].iter().for_each(|rig| rig.clock.advance(Duration::from_millis(3100)));
    let mut stream = client.watch(about("")).await.unwrap().into_inner();
    assert!(stream.message().await.unwrap().is_some());
    assert_eq!(sent.snapshot().in_flight, 1);
    drop(stream);
    assert_eq!(sent.snapshot().in_flight, 0);
}

#[tokio::test]
async fn a_bad_url_or_a_redirect_loop_is_no_overload_behind_reqwest_middleware_either() {
    let looping = serve(Router::new().fallback(async || axum::response::Redirect::to("/"))).await;
    for url in ["unknown:scheme", &looping] {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Normal);
        let client = reqwest_middleware::ClientBuilder::new(http_client()).build();
        let request = reqwest::Request::new(http::Method::GET, url.parse().unwrap());
        ThrottleLayer::new(class.clone()).layer(client).oneshot(request).await.unwrap_err();
        assert_eq!(endings(&class), IGNORED, "{url}");
    }
}
