//! One budget, however the layer is cloned, stacked or served.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use axum::Router;
use axum::handler::Handler;
use axum::routing::get;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tidegate::Priority;
use tidegate::http::AdmissionLayer;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::support::{AT_ONCE, CANCELLED, OVERLOADED, Rig, endings, http_client, listen, serve, until};

const PATHS: [&str; 3] = ["/a", "/b", "/c"];

async fn ok() {}

fn routes() -> Router {
    PATHS.iter().fold(Router::new(), |router, path| router.route(path, get(ok)))
}

async fn serve_by_hand(listener: TcpListener, layer: AdmissionLayer) {
    while let Ok((stream, _)) = listener.accept().await {
        let service = TowerToHyperService::new(layer.layer(routes()));
        tokio::spawn(async move {
            let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            server.serve_connection(TokioIo::new(stream), service).await
        });
    }
}

async fn serve_as(way: &str, listener: TcpListener, layer: AdmissionLayer) {
    let each_route =
        || PATHS.iter().fold(Router::new(), |app, path| app.route(path, get(ok).layer(layer.clone())));
    match way {
        "router" => axum::serve(listener, routes().layer(layer)).await,
        "route layer" => axum::serve(listener, routes().route_layer(layer)).await,
        "each route" => axum::serve(listener, each_route()).await,
        "handler" => axum::serve(listener, Router::new().fallback(ok.layer(layer))).await,
        "method router" => axum::serve(listener, get(ok).layer(layer)).await,
        "make service" => axum::serve(listener, each_route().into_make_service()).await,
        "connect info" => {
            axum::serve(listener, each_route().into_make_service_with_connect_info::<SocketAddr>()).await
        }
        "around the router" => {
            let app = Router::new().fallback_service(layer.layer(routes()));
            axum::serve(listener, app).await
        }
        _ => return serve_by_hand(listener, layer).await,
    }
    .unwrap();
}

#[tokio::test]
async fn three_routes_and_fifty_connections_share_one_budget_however_axum_is_served() {
    let ways = [
        "router",
        "route layer",
        "each route",
        "handler",
        "method router",
        "make service",
        "connect info",
        "around the router",
        "hyper by hand",
    ];
    for way in ways {
        let rig = Rig::new();
        let class = rig.fixed("all", Priority::Normal, 1.0, 10);
        let (listener, address) = listen().await;
        tokio::spawn(serve_as(way, listener, AdmissionLayer::new(class.clone()).wait(AT_ONCE)));

        // A client each, so a connection each.
        let requests = (0..50).map(|n| http_client().get(format!("http://{address}{}", PATHS[n % 3])).send());
        let statuses: Vec<_> =
            join_all(requests).await.into_iter().map(|reply| reply.unwrap().status()).collect();
        let count = |status: u16| statuses.iter().filter(|&&seen| seen == status).count();
        assert_eq!((count(200), count(503)), (10, 40), "{way}");
        assert_eq!(endings(&class), [10, 0, 0, 0], "{way}");
    }
}

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn a_hundred_clones_dropped_midway_share_one_budget_and_neither_spin_nor_leak() {
    let rig = Rig::new();
    let class = rig.fixed("all", Priority::Normal, 1.0, 30);
    // With a limit of 10, twenty of the admitted futures are dropped while they wait for readiness.
    let service = ServiceBuilder::new()
        .layer(AdmissionLayer::new(class.clone()).wait(AT_ONCE))
        .concurrency_limit(10)
        .service_fn(|_| std::future::pending::<Result<Response<String>, Infallible>>());
    let wakes = Arc::new(WakeCount::default());
    let waker = Waker::from(wakes.clone());

    let mut futures: Vec<_> =
        (0..100).map(|_| Box::pin(service.clone().oneshot(Request::new(String::new())))).collect();
    futures.retain_mut(|future| future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    assert_eq!((futures.len(), class.snapshot().in_flight), (30, 30));
    assert_eq!(wakes.0.load(Ordering::Relaxed), 0);

    drop(futures);
    assert_eq!((endings(&class), class.snapshot().in_flight), ([0, 0, 0, 30], 0));
}

#[tokio::test]
async fn a_queue_behind_poll_ready_is_in_flight_and_holds_up_no_rejection() {
    let rig = Rig::new();
    let class = rig.fixed("all", Priority::Normal, 1.0, 5);
    let gate = Arc::new(Semaphore::new(0));
    let handler = {
        let gate = gate.clone();
        service_fn(move |_| {
            gate.clone().acquire_owned().map(|_| Ok::<_, Infallible>(Response::new(String::new())))
        })
    };
    let mut service = ServiceBuilder::new()
        .layer(AdmissionLayer::new(class.clone()).wait(AT_ONCE))
        .concurrency_limit(1)
        .service(handler);

    let mut admitted = Vec::new();
    for _ in 0..5 {
        admitted.push(tokio::spawn(service.ready().await.unwrap().call(Request::new(String::new()))));
    }
    assert_eq!(service.oneshot(Request::new(String::new())).await.unwrap().status(), 503);
    assert_eq!(class.snapshot().in_flight, 5);

    gate.add_permits(1);
    join_all(admitted).await;
    assert_eq!(endings(&class), [5, 0, 0, 0]);
}

#[tokio::test]
async fn an_error_from_poll_ready_fails_the_request_and_ends_its_permit() {
    #[derive(Clone)]
    struct Broken;

    impl<B> Service<Request<B>> for Broken {
        type Response = Response<String>;
        type Error = &'static str;
        type Future = std::future::Pending<Result<Response<String>, &'static str>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), &'static str>> {
            Poll::Ready(Err("broken"))
        }

        fn call(&mut self, _: Request<B>) -> Self::Future {
            panic!("called while not ready")
        }
    }

    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let result = AdmissionLayer::new(class.clone()).layer(Broken).oneshot(Request::new(String::new())).await;
    assert_eq!((result.unwrap_err(), endings(&class)), ("broken", OVERLOADED));
}

#[tokio::test]
async fn a_caller_that_hangs_up_cancels_its_permit() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let url =
        serve(Router::new().fallback(std::future::pending::<()>).layer(AdmissionLayer::new(class.clone())))
            .await;
    let request = tokio::spawn(http_client().get(url).send());
    until("the request is in flight", || class.snapshot().in_flight == 1).await;
    request.abort();
    until("the permit is cancelled", || endings(&class) == CANCELLED).await;
}
