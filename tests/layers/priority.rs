//! Priority across hops.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;

use axum::Router;
use axum::body::Body;
use futures_util::FutureExt;
use http::{Request, Response};
use tidegate::Priority::{self, Bulk, Critical, Normal};
use tidegate::client::ThrottleLayer;
use tidegate::http::{AdmissionLayer, PRIORITY_HEADER, current_priority};
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt, service_fn};

use crate::grpc::{about, serve_health};
use crate::support::{Rig, SUCCEEDED, endings, http_client, serve};

fn claiming(path: &str, values: &[&str]) -> Request<Body> {
    let request = values
        .iter()
        .fold(Request::get(path), |request, value| request.header(PRIORITY_HEADER, value.as_bytes()));
    request.body(Body::empty()).unwrap()
}

fn tell_priority() -> http::Result<Response<Body>> {
    Response::builder().extension(current_priority()).body(Body::empty())
}

/// The priority under which the handler ran.
fn handled_as(layer: &AdmissionLayer, request: Request<Body>) -> Option<Priority> {
    let handler = service_fn(async |_| tell_priority());
    layer.layer(handler).oneshot(request).now_or_never().unwrap().unwrap().extensions_mut().remove().unwrap()
}

#[test]
fn the_header_is_not_read_unless_the_hop_is_trusted() {
    let rig = Rig::new();
    let layer = AdmissionLayer::new(rig.class("own", Bulk));
    assert_eq!(handled_as(&layer, claiming("/inside", &["critical"])), Some(Bulk));

    let layer = layer.trust_priority([rig.class("urgent", Critical)], |request| request.uri == "/inside");
    assert_eq!(handled_as(&layer, claiming("/outside", &["critical"])), Some(Bulk));
    assert_eq!(handled_as(&layer, claiming("/inside", &["critical"])), Some(Critical));
    assert_eq!(handled_as(&layer, claiming("/inside", &[" Critical"])), Some(Critical));
}

#[test]
fn the_header_picks_among_the_given_classes_and_creates_none() {
    let rig = Rig::new();
    let (own, _unlisted) = (rig.class("own", Normal), rig.class("bulk", Bulk));
    let listed = [rig.class("urgent", Critical), rig.class("other", Normal)];
    let layer = AdmissionLayer::new(own.clone()).trust_priority(listed, |_| true);
    let claims: [&[&str]; 7] =
        [&[], &["normal"], &["bulk"], &["urgent"], &[""], &["\u{e9}"], &["critical", "critical"]];
    for values in claims {
        assert_eq!(handled_as(&layer, claiming("/", values)), Some(Normal), "{values:?}");
    }
    assert_eq!((own.snapshot().admitted, rig.engine.snapshot().classes.len()), (7, 4));
}

#[test]
fn an_unguarded_request_stays_unguarded() {
    let rig = Rig::new();
    let layer = AdmissionLayer::from_fn(|_| None).trust_priority([rig.class("bulk", Bulk)], |_| true);
    assert_eq!(handled_as(&layer, claiming("/", &["bulk"])), None);
}

#[tokio::test]
async fn handlers_that_share_a_thread_each_keep_their_own_priority() {
    let rig = Rig::new();
    let handler = service_fn(async |_| {
        tokio::task::yield_now().await;
        tell_priority()
    });
    let calls = Priority::ALL.map(|priority| {
        AdmissionLayer::new(rig.class(priority.as_str(), priority))
            .layer(handler)
            .oneshot(Request::new(Body::empty()))
    });
    let seen = futures_util::future::join_all(calls)
        .await
        .into_iter()
        .map(|reply| reply.unwrap().extensions_mut().remove::<Option<Priority>>().unwrap());
    assert!(seen.eq(Priority::ALL.map(Some)));
    assert_eq!(current_priority(), None);
}

#[test]
fn a_handler_that_panics_leaves_no_priority_and_no_permit_behind() {
    let rig = Rig::new();
    let class = rig.class("all", Critical);
    let handler = service_fn(async |_| -> Result<Response<Body>, Infallible> { panic!("on purpose") });
    let call = AdmissionLayer::new(class.clone()).layer(handler).oneshot(Request::new(Body::empty()));
    assert!(AssertUnwindSafe(call).catch_unwind().now_or_never().unwrap().is_err());
    assert_eq!((current_priority(), class.snapshot().in_flight), (None, 0));
}

#[tokio::test]
async fn a_client_sends_a_priority_only_when_asked_and_replaces_a_forwarded_one() {
    let rig = Rig::new();
    let echo =
        async |headers: http::HeaderMap| format!("{:?}", Vec::from_iter(headers.get_all(PRIORITY_HEADER)));
    let url = serve(Router::new().fallback(echo)).await;
    let plain = || http_client().get(&url);
    let forwarded = || plain().header(PRIORITY_HEADER, "critical").header(PRIORITY_HEADER, "critical");
    let layer = ThrottleLayer::new(rig.class("all", Bulk));
    let table = [
        (layer.clone(), plain(), "[]"),
        (layer.clone().send_priority(), plain(), r#"["bulk"]"#),
        (layer.send_priority(), forwarded(), r#"["bulk"]"#),
        (ThrottleLayer::from_fn(|_| None).send_priority(), forwarded(), "[]"),
    ];
    for (layer, request, expected) in table {
        let response = layer.layer(http_client()).oneshot(request.build().unwrap()).await.unwrap();
        assert_eq!(response.text().await.unwrap(), expected);
    }
}

#[tokio::test]
async fn an_http_requests_priority_reaches_a_grpc_server() {
    let (front, calling, back) = (Rig::new(), Rig::new(), Rig::new());
    let (sent, served) = (calling.class("urgent", Critical), back.class("urgent", Critical));
    let guard = tidegate::grpc::AdmissionLayer::new(back.class("rest", Bulk))
        .trust_priority([served.clone()], |_| true);
    let (_reporter, channel) = serve_health(guard).await;
    let throttle =
        ThrottleLayer::new(calling.class("rest", Bulk)).follow_priority([sent.clone()]).send_priority();
    let mut client = HealthClient::new(throttle.layer(channel));

    let handler = move || async move { drop(client.check(about("")).await.unwrap()) };
    let url =
        serve(Router::new().fallback(handler).layer(AdmissionLayer::new(front.class("pay", Critical)))).await;
    assert_eq!(http_client().get(url).send().await.unwrap().status(), 200);
    assert_eq!((endings(&sent), served.snapshot().admitted), (SUCCEEDED, 1));
}
