//! What the HTTP layer answers, and what it reports.

use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Outcome, Priority, Reason, Rejected};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

use crate::support::{AT_ONCE, IGNORED, OVERLOADED, Rig, SUCCEEDED, endings};

type Reply = Result<Response<String>, &'static str>;

fn status(code: u16) -> Reply {
    Ok(Response::builder().status(code).body(String::new()).unwrap())
}

async fn call(layer: &AdmissionLayer, path: &str, reply: Reply) -> Reply {
    let service = layer.clone().wait(AT_ONCE).layer(service_fn(move |_| std::future::ready(reply.clone())));
    service
        .oneshot(Request::get(path).body(String::new()).unwrap())
        .await
        .map(|response| response.map(|_| String::new()))
}

async fn ending(configure: impl Fn(AdmissionLayer) -> AdmissionLayer, reply: Reply) -> [u64; 4] {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let passed_on = call(&configure(AdmissionLayer::new(class.clone())), "/", reply.clone()).await;
    assert_eq!(passed_on.map(|response| response.status()), reply.map(|response| response.status()));
    endings(&class)
}

fn emptied(rig: &Rig, per_second: f64) -> Class {
    let class = rig.fixed("empty", Priority::Normal, per_second, 1);
    class.try_admit().unwrap().ignore();
    class
}

#[tokio::test]
async fn the_status_decides_the_outcome() {
    let table =
        [(&[101, 200, 304][..], SUCCEEDED), (&[408, 503, 504], OVERLOADED), (&[404, 429, 500, 502], IGNORED)];
    for (codes, expected) in table {
        for &code in codes {
            assert_eq!(ending(|layer| layer, status(code)).await, expected, "{code}");
        }
    }
}

#[tokio::test]
async fn one_callers_429s_cost_the_others_nothing() {
    let mut rig = Rig::new();
    let layer = AdmissionLayer::new(rig.class("all", Priority::Normal));
    for number in 0..4500 {
        let code = if number % 9 == 0 { 200 } else { 429 };
        assert_eq!(call(&layer, "/", status(code)).await.unwrap().status(), code, "request {number}");
        rig.advance(Duration::from_secs(1) / 450);
    }
}

#[tokio::test]
async fn the_overload_statuses_can_be_replaced() {
    let only_502 = |layer: AdmissionLayer| layer.overload_statuses([StatusCode::BAD_GATEWAY]);
    assert_eq!(ending(only_502, status(502)).await, OVERLOADED);
    assert_eq!(ending(only_502, status(503)).await, IGNORED);
}

#[tokio::test]
async fn a_service_error_is_an_overload_unless_switched_off() {
    assert_eq!(ending(|layer| layer, Err("timed out")).await, OVERLOADED);
    assert_eq!(ending(|layer| layer.errors_are_overload(false), Err("timed out")).await, IGNORED);
}

#[tokio::test]
async fn a_handler_can_state_its_outcome() {
    let stating = |outcome: Outcome| Ok(Response::builder().extension(outcome).body(String::new()).unwrap());
    assert_eq!(ending(|layer| layer, stating(Outcome::Ignored)).await, IGNORED);
    assert_eq!(ending(|layer| layer, stating(Outcome::Overload)).await, OVERLOADED);
}

#[tokio::test]
async fn a_rejection_with_3_ms_to_wait_says_retry_after_1() {
    let rig = Rig::new();
    let response = call(&AdmissionLayer::new(emptied(&rig, 333.0)), "/", Err("reached")).await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
    assert!(matches!(response.headers()["retry-after-ms"].as_bytes(), b"4" | b"5"));
    let rejected = response.extensions().get::<Rejected>().unwrap();
    assert_eq!(rejected.reason(), Reason::Rate);
    assert!(rejected.retry_after() < Duration::from_millis(4));
}

#[tokio::test]
async fn a_caller_that_waits_as_told_is_admitted() {
    let rig = Rig::new();
    let layer = AdmissionLayer::new(emptied(&rig, 0.13));
    let response = call(&layer, "/", status(200)).await.unwrap();
    let seconds: u64 = response.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((8..=12).contains(&seconds), "{seconds}");
    rig.clock.advance(Duration::from_secs(seconds));
    assert_eq!(call(&layer, "/", status(200)).await.unwrap().status(), 200);
}

#[tokio::test]
async fn the_rejection_status_can_be_any_error_status() {
    let rig = Rig::new();
    let layer = AdmissionLayer::new(emptied(&rig, 1.0));
    let error = layer.clone().rejection_status(StatusCode::OK).unwrap_err();
    assert_eq!(error.setting(), "rejection_status");
    let layer = layer.rejection_status(StatusCode::TOO_MANY_REQUESTS).unwrap();
    assert_eq!(call(&layer, "/", status(200)).await.unwrap().status(), 429);
}

#[tokio::test]
async fn a_closure_picks_the_class_or_lets_the_request_pass() {
    let rig = Rig::new();
    let (empty, open) = (emptied(&rig, 1.0), rig.class("open", Priority::Critical));
    let classes = [empty, open.clone()];
    let layer = AdmissionLayer::from_fn(move |request| {
        classes.iter().find(|class| request.uri.path()[1..] == *class.name()).cloned()
    });
    for (path, expected) in [("/empty", 503), ("/open", 200), ("/other", 200)] {
        assert_eq!(call(&layer, path, status(200)).await.unwrap().status(), expected);
    }
    assert_eq!(endings(&open), SUCCEEDED);
}

#[tokio::test]
async fn an_inner_layers_rejection_is_no_overload_to_an_outer_one() {
    let rig = Rig::new();
    let outer = rig.class("outer", Priority::Normal);
    let service = ServiceBuilder::new()
        .layer(AdmissionLayer::new(outer.clone()))
        .layer(AdmissionLayer::new(emptied(&rig, 1.0)).wait(AT_ONCE))
        .service_fn(|_| async { Ok::<_, Infallible>(Response::new(String::new())) });
    assert_eq!(service.oneshot(Request::new(String::new())).await.unwrap().status(), 503);
    assert_eq!(endings(&outer), IGNORED);
}
