//! A long HTTP body, in either direction, is neither a slow call nor a load on the learned limit.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::{any, get};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, StatusCode};
use http_body::Frame;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tidegate::Priority;
use tidegate::http::AdmissionLayer;
use tower::ServiceExt;

use crate::support::{IGNORED, Rig, SUCCEEDED, endings, http_client, piped_body, serve, soon, until};

#[tokio::test]
async fn hundreds_of_open_downloads_fill_no_limit() {
    let mut rig = Rig::new();
    let class = rig.engine.class("events", Priority::Bulk).unwrap();
    let endless =
        async || Body::from_stream(stream::iter([Ok::<_, String>("first")]).chain(stream::pending()));
    let url = serve(Router::new().route("/", get(endless)).layer(AdmissionLayer::new(class.clone()))).await;

    let client = http_client();
    let mut open = Vec::new();
    for _ in 0..200 {
        let mut response = soon("it opens", client.get(&url).send()).await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), "first");
        open.push(response);
        rig.advance(Duration::from_millis(100));
    }
    assert_eq!((class.snapshot().rejected.total(), class.snapshot().in_flight), (0, 200));
}

#[tokio::test]
async fn a_slow_upload_gives_no_latency_and_can_still_report_an_overload() {
    for http2 in [false, true] {
        let mut rig = Rig::classic();
        let class = rig.class("uploads", Priority::Bulk);
        let store = any(async |_: Bytes| StatusCode::SERVICE_UNAVAILABLE);
        let url = serve(Router::new().route("/", store).layer(AdmissionLayer::new(class.clone()))).await;

        let (sender, body) = piped_body();
        sender.send(Frame::data(Bytes::from("a part"))).unwrap();
        let client = Client::builder(TokioExecutor::new()).http2_only(http2).build_http();
        let upload = tokio::spawn(client.request(Request::put(url).body(body).unwrap()));
        until("the upload has begun", || class.snapshot().in_flight == 1).await;
        rig.advance(Duration::from_secs(5));

        drop(sender);
        assert_eq!(upload.await.unwrap().unwrap().status(), 503);
        assert!(rig.hears_overload());
        assert_eq!(rig.engine.signal().latency_p50, None);
    }
}

fn ending(configure: fn(AdmissionLayer) -> AdmissionLayer, request: http::request::Builder) -> [u64; 4] {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let app = Router::new().fallback(async || ()).layer(configure(AdmissionLayer::new(class.clone())));
    app.oneshot(request.body(Body::empty()).unwrap()).now_or_never().unwrap().unwrap();
    endings(&class)
}

#[test]
fn a_long_poll_can_be_named_as_untimed() {
    let polls = |layer: AdmissionLayer| layer.untimed(|request| request.uri.path() == "/poll");
    assert_eq!(ending(polls, Request::get("/poll")), IGNORED);
    assert_eq!(ending(polls, Request::get("/page")), SUCCEEDED);
}
