//! A request holds its place until its response ends, whatever its caller says or does.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use futures_util::future::join_all;
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use tidegate::Priority;
use tidegate::client::ThrottleLayer;
use tidegate::http::AdmissionLayer;
use tower::{Layer, ServiceExt};

use crate::support::{LONG, Rig, connect_http2, http_client, serve};

/// The most jobs that ran at once.
#[derive(Clone, Default)]
struct Peak(Arc<[AtomicU32; 2]>);

impl Peak {
    async fn work(self) {
        let [running, most] = &*self.0;
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_millis(2)).await;
        running.fetch_sub(1, SeqCst);
    }

    fn most(&self) -> u32 {
        self.0[1].load(SeqCst)
    }

    /// Works once it has the request's body, or on `/stream` between two chunks of its response.
    fn app(&self) -> Router {
        let peak = self.clone();
        Router::new().fallback(async move |request: Request| {
            if request.uri().path() == "/stream" {
                let rows = stream::once(peak.work().map(|()| Ok::<_, String>("rows")));
                return Body::from_stream(futures_util::StreamExt::chain(stream::iter([Ok("title,")]), rows));
            }
            let length = request.into_body().collect().await.unwrap().to_bytes().len();
            peak.work().await;
            Body::from(length.to_string())
        })
    }
}

async fn most_at_once(cap: u32, count: usize, path: &str, body: fn() -> Body, answer: &str) -> u32 {
    let (rig, peak) = (Rig::new(), Peak::default());
    let layer = AdmissionLayer::new(rig.capped("all", Priority::Normal, cap)).wait(LONG);
    let url = serve(peak.app().layer(layer)).await;
    let connection = connect_http2(&url).await;
    join_all((0..count).map(async |_| {
        let request = Request::post(format!("{url}{path}")).header("content-type", "text/csv").body(body());
        let response = connection.clone().send_request(request.unwrap()).await.unwrap();
        assert_eq!(response.collect().await.unwrap().to_bytes(), answer);
    }))
    .await;
    peak.most()
}

#[tokio::test]
async fn posts_of_unknown_length_keep_to_max_in_flight() {
    let chunked = || Body::from_stream(stream::iter(["a,b\n", "1,2\n"].map(Ok::<_, String>)));
    assert_eq!(most_at_once(2, 100, "/", chunked, "8").await, 2);
}

#[tokio::test]
async fn responses_that_work_while_they_stream_keep_to_max_in_flight() {
    assert_eq!(most_at_once(2, 100, "/stream", Body::empty, "title,rows").await, 2);
}

#[tokio::test]
async fn large_posts_that_share_a_connections_window_keep_to_max_in_flight() {
    assert_eq!(most_at_once(1, 8, "/", || vec![0; 400_000].into(), "400000").await, 1);
}

#[tokio::test]
async fn a_clients_cap_bounds_streamed_answers() {
    let (rig, peak) = (Rig::new(), Peak::default());
    let url = serve(peak.app()).await + "/stream";
    let client = ThrottleLayer::new(rig.capped("all", Priority::Normal, 2)).wait(LONG).layer(http_client());
    join_all((0..100).map(async |_| {
        let request = reqwest::Request::new(http::Method::GET, url.parse().unwrap());
        assert_eq!(client.clone().oneshot(request).await.unwrap().text().await.unwrap(), "title,rows");
    }))
    .await;
    assert!(peak.most() <= 2, "{}", peak.most());
}

#[tokio::test]
async fn a_drain_waits_for_a_responses_body() {
    let rig = Rig::new();
    let app = Peak::default().app().layer(AdmissionLayer::new(rig.class("all", Priority::Normal)));
    let response = app.oneshot(Request::get("/stream").body(Body::empty()).unwrap()).await.unwrap();
    rig.engine.close();
    assert_eq!(rig.engine.signal().in_flight, 1);
    response.collect().await.unwrap();
    assert_eq!(rig.engine.signal().in_flight, 0);
}
