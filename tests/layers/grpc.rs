//! The gRPC layer, under tonic and frame by frame.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, Request, Response};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use tidegate::grpc::{AdmissionLayer, RequestBody, ResponseBody};
use tidegate::{Class, Priority};
use tonic::Code;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic_health::ServingStatus;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::server::{HealthReporter, health_reporter};
use tower::util::{MapRequest, MapRequestLayer};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{
    AT_ONCE, CANCELLED, IGNORED, OVERLOADED, Rig, SUCCEEDED, endings, listen, piped_body, soon,
};

const MESSAGE: Bytes = Bytes::from_static(&[0, 0, 0, 0, 2, 8, 1]);

const HEALTH: &str = "/grpc.health.v1.Health/";
const RENAMED: &str = "/test.Renamed/";

type Renaming<B> = fn(Request<B>) -> Request<B>;
pub type Renamed = MapRequest<Channel, Renaming<tonic::body::Body>>;

fn rename<B>(mut request: Request<B>, from: &str, to: &str) -> Request<B> {
    *request.uri_mut() = request.uri().to_string().replace(from, to).parse().unwrap();
    request
}

/// Goes inside the admission layer.
pub fn restore_name<B>() -> MapRequestLayer<Renaming<B>> {
    MapRequestLayer::new(|request| rename(request, RENAMED, HEALTH))
}

async fn connect(address: SocketAddr) -> Channel {
    Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap()
}

/// The health service needs no `protoc`, and under another name it is guarded like any other.
pub async fn connect_renamed(address: SocketAddr) -> Renamed {
    MapRequest::new(connect(address).await, |request| rename(request, HEALTH, RENAMED))
}

pub async fn start_health(server: Server, layer: AdmissionLayer) -> (HealthReporter, SocketAddr) {
    let (listener, address) = listen().await;
    let (reporter, health) = health_reporter();
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    tokio::spawn(server.layer(layer).layer(restore_name()).add_service(health).serve_with_incoming(incoming));
    (reporter, address)
}

pub async fn serve_health(layer: AdmissionLayer) -> (HealthReporter, Renamed) {
    let (reporter, address) = start_health(Server::builder(), layer).await;
    (reporter, connect_renamed(address).await)
}

pub fn about(service: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: service.into() }
}

pub fn trailers(code: Code) -> HeaderMap {
    HeaderMap::from_iter([("grpc-status".parse().unwrap(), i32::from(code).into())])
}

pub fn grpc_response(body: Body) -> Response<Body> {
    Response::builder().header("content-type", "application/grpc").body(body).unwrap()
}

fn answer(layer: AdmissionLayer, response: Response<Body>) -> Response<ResponseBody<Body>> {
    let response = Arc::new(Mutex::new(Some(response)));
    let service =
        service_fn(move |_| std::future::ready(response.lock().unwrap().take().ok_or("called twice")));
    let call = Request::post("/a.B/C").header("content-type", "application/grpc").body(Body::empty());
    layer.wait(AT_ONCE).layer(service).oneshot(call.unwrap()).now_or_never().unwrap().unwrap()
}

/// Ends when the request's body does, as a client-streaming handler would.
fn collecting(class: &Class, body: Body) -> impl Future<Output = impl Sized + use<>> + Unpin + use<> {
    let handler = service_fn(async |request: Request<RequestBody<Body>>| {
        request.into_body().collect().await.unwrap();
        let mut response = grpc_response(Body::empty());
        response.headers_mut().extend(trailers(Code::Ok));
        Ok::<_, Infallible>(response)
    });
    Box::pin(AdmissionLayer::new(class.clone()).layer(handler).oneshot(Request::new(body)))
}

#[tokio::test]
async fn tonic_sees_unavailable_and_the_pushback() {
    let rig = Rig::new();
    let class = rig.fixed("all", Priority::Normal, 10.0, 2);
    let (_reporter, channel) = serve_health(AdmissionLayer::new(class.clone()).wait(AT_ONCE)).await;
    let mut client = HealthClient::new(channel);

    client.check(about("")).await.unwrap();
    assert_eq!(client.check(about("no such service")).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(endings(&class), [1, 0, 1, 0]);

    let status = client.check(about("")).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    let pushback: i32 =
        status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap().parse().unwrap();
    assert!((100..=151).contains(&pushback), "{pushback}");
}

#[tokio::test]
async fn health_checks_are_never_refused() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    class.close();
    let (_reporter, address) =
        start_health(Server::builder(), AdmissionLayer::from_fn(move |_| class.clone())).await;
    let mut client = HealthClient::new(connect(address).await);
    client.check(about("")).await.unwrap();
    client.watch(about("")).await.unwrap();
    let other = HealthClient::new(connect_renamed(address).await).check(about("")).await;
    assert_eq!(other.unwrap_err().code(), Code::Unavailable);
}

#[test]
fn a_rejection_is_trailers_only_and_its_pushback_is_a_positive_i32() {
    let rig = Rig::new();
    let (quick, closed) =
        (rig.fixed("quick", Priority::Normal, 1e5, 1), rig.class("closed", Priority::Normal));
    quick.try_admit().unwrap().ignore();
    closed.close();
    for class in [quick, closed] {
        let layer = AdmissionLayer::new(class).rejection_code(Code::ResourceExhausted).unwrap();
        let response = answer(layer, grpc_response(Body::from("reached")));
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["grpc-status"], "8");
        assert!(response.body().is_end_stream());
        assert!(response.headers()["grpc-retry-pushback-ms"].to_str().unwrap().parse::<i32>().unwrap() > 0);
    }
}

#[test]
fn a_code_that_is_no_failure_is_refused() {
    let layer = AdmissionLayer::new(Rig::new().class("all", Priority::Normal));
    for code in [-1, 0, 17, 270] {
        assert_eq!(layer.clone().rejection_code(code).unwrap_err().setting(), "rejection_code");
        assert_eq!(layer.clone().overload_codes([code]).unwrap_err().setting(), "overload_codes");
    }
}

#[test]
fn the_outcome_is_read_from_the_trailers() {
    let table = [
        (Code::Ok, SUCCEEDED),
        (Code::Unavailable, OVERLOADED),
        (Code::ResourceExhausted, IGNORED),
        (Code::DeadlineExceeded, OVERLOADED),
        (Code::InvalidArgument, IGNORED),
    ];
    for (code, expected) in table {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Normal);
        let (sender, body) = piped_body();
        sender.send(Frame::data(MESSAGE)).unwrap();
        sender.send(Frame::trailers(trailers(code))).unwrap();
        drop(sender);

        let response = answer(AdmissionLayer::new(class.clone()), grpc_response(body));
        assert_eq!(class.snapshot().in_flight, 1);
        let delivered = response.into_body().collect().now_or_never().unwrap().unwrap();
        assert_eq!(delivered.trailers(), Some(&trailers(code)));
        assert_eq!((delivered.to_bytes(), endings(&class)), (MESSAGE, expected));
    }
}

#[test]
fn the_overload_codes_can_be_replaced() {
    for (code, expected) in [(Code::Aborted, OVERLOADED), (Code::Unavailable, IGNORED)] {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Normal);
        let layer = AdmissionLayer::new(class.clone()).overload_codes([Code::Aborted]).unwrap();
        answer(layer, tonic::Status::new(code, "").into_http());
        assert_eq!(endings(&class), expected);
    }
}

#[test]
fn the_status_at_the_end_of_a_long_stream_is_heard() {
    for (code, is_overload) in [(Code::Unavailable, true), (Code::Ok, false)] {
        let mut rig = Rig::classic();
        let class = rig.class("all", Priority::Normal);
        let (sender, body) = piped_body();
        (0..3).for_each(|n| sender.send(Frame::data(Bytes::from(vec![n]))).unwrap());
        let response = answer(AdmissionLayer::new(class.clone()), grpc_response(body));
        assert_eq!(class.snapshot().in_flight, 1);

        sender.send(Frame::trailers(trailers(code))).unwrap();
        drop(sender);
        assert_eq!(response.into_body().collect().now_or_never().unwrap().unwrap().to_bytes(), [0, 1, 2][..]);
        assert_eq!((rig.hears_overload(), class.snapshot().in_flight), (is_overload, 0));
    }
}

#[tokio::test]
async fn a_hundred_open_server_streams_fill_no_limit_and_keep_flowing() {
    let mut rig = Rig::new();
    let class = rig.class("watch", Priority::Bulk);
    let (reporter, channel) = serve_health(AdmissionLayer::new(class.clone())).await;
    let mut client = HealthClient::new(channel);
    let mut open = Vec::new();
    for _ in 0..100 {
        let mut stream = soon("it opens", client.watch(about(""))).await.unwrap().into_inner();
        assert_eq!(stream.message().await.unwrap().unwrap().status, 1);
        open.push(stream);
        rig.advance(Duration::from_millis(100));
    }
    assert_eq!(class.snapshot().rejected.total(), 0);

    reporter.set_service_status("", ServingStatus::NotServing).await;
    for mut stream in open {
        assert_eq!(stream.message().await.unwrap().unwrap().status, 2);
    }
}

#[test]
fn a_unary_request_that_comes_in_pieces_is_timed() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let (sender, body) = piped_body();
    let mut call = collecting(&class, body);
    for piece in MESSAGE.chunks(3) {
        assert!((&mut call).now_or_never().is_none());
        sender.send(Frame::data(Bytes::copy_from_slice(piece))).unwrap();
    }
    drop(sender);
    assert!(call.now_or_never().is_some());
    assert_eq!(endings(&class), SUCCEEDED);
}

#[test]
fn a_dropped_call_is_cancelled_even_if_its_request_lives_on() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let (keep, _kept) = std::sync::mpsc::channel();
    let handler = service_fn(move |request| {
        keep.send(request).unwrap();
        std::future::pending::<Result<Response<Body>, Infallible>>()
    });
    assert!(
        AdmissionLayer::new(class.clone())
            .layer(handler)
            .oneshot(Request::new(Body::empty()))
            .now_or_never()
            .is_none()
    );
    assert_eq!(endings(&class), CANCELLED);
}
