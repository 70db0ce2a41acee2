//! What a rejection tells its caller.

use axum::Router;
use axum::body::Body;
use http::{HeaderMap, Request};
use tidegate::{Class, Priority, grpc, http::AdmissionLayer};
use tower::ServiceExt;

use crate::support::{AT_ONCE, Rig};

fn paused(rig: &Rig) -> Class {
    let class = rig.class("caf\u{e9} 100%\r\nset-cookie: a", Priority::Bulk);
    class.override_rate(0.0, None).unwrap();
    class
}

fn explanation(headers: &HeaderMap) -> [Option<&str>; 2] {
    ["tidegate-class", "tidegate-reason"].map(|name| headers.get(name).map(|value| value.to_str().unwrap()))
}

#[tokio::test]
async fn the_class_and_reason_are_shown_only_when_asked_for_and_stay_text() {
    let rig = Rig::new();
    let class = paused(&rig);
    let shown = [Some("caf%C3%A9%20100%25%0D%0Aset-cookie:%20a"), Some("paused")];
    let app = || Router::new().fallback(async || ());
    let cases = [
        (app().layer(AdmissionLayer::new(class.clone()).wait(AT_ONCE)), [None; 2]),
        (app().layer(AdmissionLayer::new(class.clone()).wait(AT_ONCE).explain(true)), shown),
        (app().layer(grpc::AdmissionLayer::new(class.clone()).wait(AT_ONCE)), [None; 2]),
        (app().layer(grpc::AdmissionLayer::new(class).wait(AT_ONCE).explain(true)), shown),
    ];
    for (app, expected) in cases {
        let call =
            Request::post("/a.B/C").header("content-type", "application/grpc").body(Body::empty()).unwrap();
        let response = app.oneshot(call).await.unwrap();
        assert_eq!(explanation(response.headers()), expected);
        if let Some(message) = response.headers().get("grpc-message") {
            assert_eq!(message.to_str().unwrap().contains("paused"), expected == shown);
        }
    }
}

#[tokio::test]
async fn the_grpc_layer_answers_a_rest_request_with_503() {
    let rig = Rig::new();
    let app =
        Router::new().fallback(async || ()).layer(grpc::AdmissionLayer::new(paused(&rig)).wait(AT_ONCE));
    let typed = |content_type| Request::post("/").header("content-type", content_type);
    let cases = [
        (Request::get("/rest"), 503),
        (Request::get("/"), 503),
        (typed("application/json"), 503),
        (typed("application/grpc+proto"), 200),
    ];
    for (request, status) in cases {
        let response = app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers().contains_key("retry-after"), status == 503);
        assert_eq!(response.headers().contains_key("grpc-status"), status == 200);
    }
}
