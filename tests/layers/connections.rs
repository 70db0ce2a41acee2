//! A rejection leaves its connection, and the other calls on it, unharmed.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tidegate::http::{AdmissionLayer, RequestBody};
use tidegate::{Class, Priority};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic::Code;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt, service_fn};

use crate::grpc::{about, serve_health};
use crate::support::{AT_ONCE, Rig, connect_http2, http_client, listen, millis, piped_body, serve};

const CALLS: usize = 12_000;

/// Refuses all but the requests with the header `critical`.
fn by_header(rig: &Rig) -> impl Fn(&Parts) -> Class + use<> {
    let critical = rig.fixed("critical", Priority::Critical, 1.0, 1_000_000);
    let bulk = rig.class("bulk", Priority::Bulk);
    bulk.override_rate(0.0, None).unwrap();
    move |request| if request.headers.contains_key("critical") { critical.clone() } else { bulk.clone() }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_rejected_grpc_calls_fail_no_critical_call_on_their_channel() {
    let rig = Rig::new();
    let (_reporter, channel) =
        serve_health(tidegate::grpc::AdmissionLayer::from_fn(by_header(&rig)).wait(AT_ONCE)).await;
    // The message comes after the server has answered, as it does now and then on any network.
    let late = channel.map_request(|request: Request<tonic::body::Body>| {
        request.map(|body| tonic::body::Body::new(late(body)))
    });
    let call = async |number: usize| {
        let mut request = tonic::Request::new(about(""));
        let is_critical = number.is_multiple_of(20);
        if is_critical {
            request.metadata_mut().insert("critical", 1.into());
        }
        match HealthClient::new(late.clone()).check(request).await {
            Ok(_) => assert!(is_critical),
            Err(status) => assert_eq!(
                (is_critical, status.code(), status.message()),
                (false, Code::Unavailable, "rejected by admission control")
            ),
        }
    };
    stream::iter(0..CALLS).for_each_concurrent(64, call).await;
}

fn late<B: http_body::Body<Data = Bytes, Error: Into<axum::BoxError> + Send> + Send + 'static>(
    body: B,
) -> Body {
    let pause = stream::once(tokio::task::yield_now()).filter_map(async |()| None);
    Body::from_stream(pause.chain(http_body_util::BodyDataStream::new(body)))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_rejected_posts_leave_an_http2_connection_open() {
    let rig = Rig::new();
    let layer = AdmissionLayer::from_fn(by_header(&rig)).wait(AT_ONCE);
    let (listener, address) = listen().await;
    // By hand, so that the body is hyper's own.
    tokio::spawn(async move {
        let handler = service_fn(async |request: Request<RequestBody<hyper::body::Incoming>>| {
            http_body_util::BodyExt::collect(request.into_body()).await.unwrap();
            Ok::<_, Infallible>(Response::new(Body::empty()))
        });
        let socket = listener.accept().await.unwrap().0;
        socket.set_nodelay(true).unwrap();
        hyper::server::conn::http2::Builder::new(TokioExecutor::new())
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(layer.layer(handler)))
            .await
    });
    let sender = connect_http2(&address.to_string()).await;

    let post = async |number: usize| {
        let (header, expected) = if number.is_multiple_of(20) { ("critical", 200) } else { ("bulk", 503) };
        let request =
            Request::post(format!("http://{address}")).header(header, 1).body(late(Body::from("{}")));
        assert_eq!(sender.clone().send_request(request.unwrap()).await.unwrap().status(), expected);
    };
    stream::iter(0..CALLS).for_each_concurrent(64, post).await;
}

async fn serve_refusing(rig: &Rig) -> String {
    serve(
        Router::new()
            .fallback(async |_: Bytes| ())
            .layer(AdmissionLayer::from_fn(by_header(rig)).wait(AT_ONCE)),
    )
    .await
}

/// Writes all of a request before it reads anything, as many clients do, and gives the response's head.
pub async fn exchange(socket: &mut TcpStream, headers: &str, body: &[u8]) -> String {
    socket.write_all(format!("POST / HTTP/1.1\r\nhost: test\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
    socket.write_all(body).await.unwrap();
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap().into());
    }
    head
}

pub async fn connect(url: &str) -> TcpStream {
    TcpStream::connect(url.trim_start_matches("http://")).await.unwrap()
}

#[tokio::test]
async fn rejected_http1_posts_of_up_to_4_mib_keep_their_connection() {
    let rig = Rig::new();
    let mut socket = connect(&serve_refusing(&rig).await).await;
    for length in [0, 10, 1_000_000, 4 << 20].repeat(10) {
        let head = exchange(&mut socket, &format!("content-length: {length}"), &vec![b'x'; length]).await;
        assert!(head.starts_with("HTTP/1.1 503") && !head.contains("connection:"), "{length}: {head}");
    }
    assert!(exchange(&mut socket, "critical: 1", b"").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_body_that_may_not_be_read_to_its_end_is_answered_with_connection_close() {
    let rig = Rig::new();
    let url = serve_refusing(&rig).await;
    let cases = [
        "content-length: 4194305",
        "transfer-encoding: chunked",
        "content-length: 9\r\nexpect: 100-continue",
    ];
    for headers in cases {
        let head = exchange(&mut connect(&url).await, headers, b"").await;
        assert!(head.starts_with("HTTP/1.1 503") && head.contains("connection: close"), "{headers}: {head}");
    }
    for _ in 0..5 {
        let response = http_client().post(&url).body(vec![0; 30 << 20]).send().await.unwrap();
        assert_eq!(response.status(), 503);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_body_is_read_for_a_bounded_time_and_size() {
    let rig = Rig::new();
    let app =
        Router::new().fallback(async || ()).layer(AdmissionLayer::from_fn(by_header(&rig)).wait(AT_ONCE));
    let (http1, http2) = (http::Version::HTTP_11, http::Version::HTTP_2);
    for (version, chunk, lasts) in
        [(http1, 1, 5000), (http1, 5 << 20, 1000), (http2, 1, 100), (http2, 5 << 20, 0)]
    {
        let (sender, body) = piped_body();
        let request = Request::post("/").version(version).body(body).unwrap();
        let started = tokio::time::Instant::now();
        assert_eq!(app.clone().oneshot(request).await.unwrap().status(), 503);
        sender.send(http_body::Frame::data(vec![0; chunk].into())).unwrap();
        sender.closed().await;
        assert_eq!(started.elapsed(), millis(lasts));
    }
}

#[tokio::test]
async fn a_body_that_an_outer_layer_wrapped_is_read_away_too() {
    let rig = Rig::new();
    let service = tower::ServiceBuilder::new()
        .layer(tower_http::timeout::RequestBodyTimeoutLayer::new(millis(60_000)))
        .layer(AdmissionLayer::from_fn(by_header(&rig)).wait(AT_ONCE))
        .service(Router::new().fallback(async || ()));
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http1::Builder::new()
            .serve_connection(socket, TowerToHyperService::new(service))
            .await
    });
    let mut socket = TcpStream::connect(address).await.unwrap();
    for _ in 0..3 {
        let head = exchange(&mut socket, "content-length: 1000000", &vec![b'x'; 1_000_000]).await;
        assert!(head.starts_with("HTTP/1.1 503") && !head.contains("connection:"), "{head}");
    }
}
