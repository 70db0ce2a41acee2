//! A request that waits, or was refused, costs the others on its connection nothing.
//!
//! The manual clock stands still, so a request that stalls behind a waiter stalls for good.

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, StatusCode, Version};
use http_body::Frame;
use http_body_util::BodyExt;
use hyper::client::conn::http2::SendRequest;
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Priority, Reason};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;
use tonic::transport::Server;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceExt;

use crate::connections::connect;
use crate::grpc::{about, connect_renamed, start_health};
use crate::support::{LONG, Rig, connect_http2, held_back, piped_body, serve, soon, until};

/// `/critical` has room. Other requests wait for the one place of the class that is returned.
fn app(rig: &Rig) -> (Router, Class) {
    let (critical, bulk) = (rig.class("critical", Priority::Critical), rig.capped("bulk", Priority::Bulk, 1));
    let class = bulk.clone();
    let pick = move |request: &http::request::Parts| {
        if request.uri.path() == "/critical" { critical.clone() } else { bulk.clone() }
    };
    (Router::new().fallback(async |_: Bytes| ()).layer(AdmissionLayer::from_fn(pick).wait(LONG)), class)
}

fn send(connection: &SendRequest<Body>, path: &str, body: Body) -> JoinHandle<StatusCode> {
    let request = Request::post(format!("http://test{path}")).body(body).unwrap();
    tokio::spawn(connection.clone().send_request(request).map(|response| response.unwrap().status()))
}

/// How many of the waiters were served in the end.
async fn critical_passes(waiters: usize, bytes: usize) -> usize {
    let rig = Rig::new();
    let (app, bulk) = app(&rig);
    let connection = connect_http2(&serve(app).await).await;
    let running = bulk.try_admit().unwrap();
    let waiting: Vec<_> = (0..waiters).map(|_| send(&connection, "/", vec![0; bytes].into())).collect();
    until("all have come", || held_back(&bulk) == waiters as u64).await;
    let critical = send(&connection, "/critical", vec![0; 100_000].into());
    assert_eq!(soon("the critical request passes", critical).await.unwrap(), 200);
    running.ignore();
    join_all(waiting).await.into_iter().filter(|status| *status.as_ref().unwrap() == 200).count()
}

#[tokio::test]
async fn waiting_posts_leave_the_connection_its_window() {
    assert_eq!(critical_passes(12, 100_000).await, 12);
}

#[tokio::test]
async fn waiting_requests_leave_the_connection_streams() {
    for waiters in [200, 1000] {
        assert!(critical_passes(waiters, 0).await >= 100);
    }
}

#[tokio::test]
async fn thousands_of_small_grpc_calls_wait_on_one_channel() {
    for (calls, is_adaptive) in [(2300, false), (200, true)] {
        let rig = Rig::new();
        let class = rig.capped("all", Priority::Normal, 1);
        let server = Server::builder().http2_adaptive_window(Some(is_adaptive));
        let layer = tidegate::grpc::AdmissionLayer::new(class.clone()).wait(LONG);
        let (_reporter, address) = start_health(server, layer).await;
        let client = HealthClient::new(connect_renamed(address).await);
        let running = class.try_admit().unwrap();
        let release = async {
            until("all wait", || held_back(&class) == calls).await;
            running.ignore();
        };
        tokio::join!(
            join_all((0..calls).map(async |_| client.clone().check(about("")).await.unwrap())),
            release
        );
    }
}

#[tokio::test]
async fn a_waiting_post_whose_caller_has_closed_leaves_the_queue() {
    let long = format!("content-length: 9000\r\n\r\n{}", "x".repeat(9000));
    let requests = [
        &*long,
        &long[..5000],
        "transfer-encoding: chunked\r\n\r\n1\r\nx\r\n1\r\ny\r\n0\r\n\r\n",
        "content-length: 9\r\nexpect: 100-continue\r\n\r\n",
    ];
    let rig = Rig::new();
    let (app, bulk) = app(&rig);
    let url = serve(app).await;
    let _running = bulk.try_admit().unwrap();
    for rest in requests {
        let mut socket = connect(&url).await;
        socket.write_all(format!("POST / HTTP/1.1\r\nhost: test\r\n{rest}").as_bytes()).await.unwrap();
        until("it waits", || bulk.snapshot().waiters == 1).await;
        drop(socket);
        until("it has left", || bulk.snapshot().waiters == 0).await;
    }
    assert_eq!(bulk.snapshot().admitted, 1);
}

#[tokio::test]
async fn refused_requests_whose_bodies_stay_open_give_their_streams_back() {
    let rig = Rig::new();
    let (app, bulk) = app(&rig);
    bulk.close();
    let connection = connect_http2(&serve(app).await).await;
    // If each 200 kept their streams for the 5 s that HTTP/1 gets, these would take 45 s.
    let (_open, bodies): (Vec<_>, Vec<_>) = (0..2000).map(|_| piped_body()).unzip();
    let refused = join_all(bodies.into_iter().map(|body| send(&connection, "/", body)));
    assert!(soon("all are refused", refused).await.into_iter().all(|status| status.unwrap() == 503));
    assert_eq!(send(&connection, "/critical", Body::empty()).await.unwrap(), 200);
}

#[tokio::test]
async fn a_body_that_was_read_ahead_reaches_the_handler_whole_and_in_order() {
    let rig = Rig::new();
    let class = rig.capped("all", Priority::Normal, 1);
    let echo = Router::new().fallback(async |body: Body| body);
    let app = echo.layer(AdmissionLayer::new(class.clone()).wait(LONG));
    for sent_early in 0..=3 {
        let trailers = http::HeaderMap::from_iter([(http::header::ETAG, 7.into())]);
        let mut frames =
            [Frame::data("a".into()), Frame::data("b".into()), Frame::trailers(trailers.clone())].into_iter();
        let ((sender, body), running) = (piped_body(), class.try_admit().unwrap());
        frames.by_ref().take(sent_early).for_each(|frame| sender.send(frame).unwrap());
        let mut response = app.clone().oneshot(Request::post("/").body(body).unwrap());
        assert!(futures_util::poll!(&mut response).is_pending());
        running.ignore();
        let response = response.await.unwrap();
        frames.for_each(move |frame| sender.send(frame).unwrap());
        let echoed = response.collect().await.unwrap();
        assert_eq!(echoed.trailers(), Some(&trailers));
        assert_eq!(echoed.to_bytes(), "ab");
    }
}

#[tokio::test]
async fn a_body_of_over_4_mib_waits_unread_on_http1_and_is_refused_on_http2() {
    for (version, refused) in [(Version::HTTP_11, 0), (Version::HTTP_2, 1)] {
        let rig = Rig::new();
        let (app, bulk) = app(&rig);
        let _running = bulk.try_admit().unwrap();
        let endless = futures_util::stream::repeat(Ok::<_, String>(Bytes::from(vec![0; 1 << 16])));
        let mut response =
            app.oneshot(Request::post("/").version(version).body(Body::from_stream(endless)).unwrap());
        assert_eq!(futures_util::poll!(&mut response).is_ready(), refused == 1);
        assert_eq!(bulk.snapshot().rejected.get(Reason::QueueFull), refused);
    }
}

#[tokio::test]
async fn when_an_engines_waiters_hold_64_mib_the_least_important_give_way() {
    let rig = Rig::new();
    let classes =
        [Priority::Critical, Priority::Bulk].map(|priority| rig.capped(priority.as_str(), priority, 1));
    let _running = classes.each_ref().map(|class| class.try_admit().unwrap());
    let mebibyte = Bytes::from(vec![0; 1 << 20]);
    for class in [&classes[1], &classes[0], &classes[1]] {
        let app = Router::new().fallback(async || ()).layer(AdmissionLayer::new(class.clone()).wait(LONG));
        for _ in 0..50 {
            tokio::spawn(app.clone().oneshot(Request::post("/").body(Body::from(mebibyte.clone())).unwrap()));
        }
    }
    until("the excess is refused", || classes[1].snapshot().rejected.get(Reason::QueueFull) == 87).await;
    assert_eq!(classes.each_ref().map(|class| class.snapshot().waiters), [50, 13]);
}
