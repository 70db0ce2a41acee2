//! Reading a downstream's retry hint, and honouring it.

use std::time::{Duration, SystemTime};

use axum::body::Body;
use futures_util::FutureExt;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use tidegate::client::{ThrottleLayer, retry_after};
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Priority};
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::grpc::{grpc_response, trailers};
use crate::support::{AT_ONCE, Rig, piped_body};

const STEP: Duration = Duration::from_millis(100);

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn headers(pairs: Pairs) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

/// Sends a request, and returns what finishes it with the given response.
fn send(layer: &ThrottleLayer) -> impl FnOnce(Response<Body>) + use<> {
    let (respond, response) = tokio::sync::oneshot::channel();
    let response = std::sync::Arc::new(std::sync::Mutex::new(Some(response)));
    let client = service_fn(move |_| {
        response.lock().unwrap().take().unwrap().map(|sent| sent.map_err(BoxError::from))
    });
    let mut call = layer.layer(client).oneshot(Request::new(Body::empty()));
    assert!((&mut call).now_or_never().is_none());
    move |response| {
        respond.send(response).unwrap();
        call.now_or_never().unwrap().unwrap();
    }
}

fn refusal(status: u16, retry_after: &str) -> Response<Body> {
    Response::builder().status(status).header("retry-after", retry_after).body(Body::empty()).unwrap()
}

/// For how many whole seconds the class admits nothing.
fn seconds_shut(rig: &Rig, class: &Class) -> u64 {
    let start = rig.clock.now();
    while class.try_admit().is_err() && rig.clock.now() - start < Duration::from_secs(100) {
        rig.clock.advance(STEP);
    }
    (rig.clock.now() - start).as_secs()
}

#[test]
fn seconds_dates_and_pushbacks_are_read() {
    let sent = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
    let table: [(Pairs, Option<f64>); 15] = [
        (&[], None),
        (&[("retry-after", " 120 ")], Some(120.0)),
        (&[("retry-after", "0")], Some(0.0)),
        (&[("retry-after", "1.5")], Some(1.5)),
        (&[("retry-after", "-1")], None),
        (&[("retry-after", "NaN")], None),
        (&[("retry-after", "")], None),
        (&[("retry-after", "Sun, 06 Nov 1994 08:49:44 GMT"), sent], Some(7.0)),
        (&[("retry-after", "Sunday, 06-Nov-94 08:49:44 GMT"), sent], Some(7.0)),
        (&[("retry-after", "Sun Nov  6 08:49:44 1994"), sent], Some(7.0)),
        (&[("retry-after", "Sun, 06 Nov 1994 08:49:44 GMT")], Some(0.0)),
        (&[("retry-after", "1"), ("retry-after-ms", "250")], Some(0.25)),
        (&[("retry-after", "1"), ("retry-after-ms", "-5")], Some(1.0)),
        (&[("grpc-retry-pushback-ms", "250")], Some(0.25)),
        (&[("grpc-retry-pushback-ms", "-1")], None),
    ];
    for (pairs, seconds) in table {
        assert_eq!(retry_after(&headers(pairs)), seconds.map(Duration::from_secs_f64), "{pairs:?}");
    }
}

#[test]
fn a_date_with_no_date_header_is_measured_from_now() {
    let wait = retry_after(&headers(&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")])).unwrap();
    let until = (SystemTime::now() + wait).duration_since(SystemTime::UNIX_EPOCH).unwrap();
    assert!(until.as_secs().abs_diff(4_102_444_800) < 600);
}

#[test]
fn an_overloads_hint_shuts_the_class_within_the_cap() {
    let endless = "9".repeat(400);
    let table = [
        (503, "7", None, 7),
        (429, "7", Some(2), 2),
        (503, &endless, None, 30),
        (503, "7", Some(0), 0),
        (503, "0", None, 0),
        (503, "soon", None, 0),
        (301, "7", None, 0),
    ];
    for (status, hint, cap, expected) in table {
        let rig = Rig::new();
        let class = rig.class("all", Priority::Normal);
        let mut layer = ThrottleLayer::new(class.clone());
        if let Some(seconds) = cap {
            layer = layer.max_retry_after(Duration::from_secs(seconds));
        }
        send(&layer)(refusal(status, hint));
        assert_eq!(seconds_shut(&rig, &class), expected, "{status}, {hint}, {cap:?}");
    }
}

#[test]
fn a_short_wait_at_a_tidegate_server_does_not_cost_its_caller_a_second() {
    let rig = Rig::new();
    let (served, sent) = (rig.fixed("served", Priority::Bulk, 100.0, 1), rig.class("sent", Priority::Bulk));
    let server = AdmissionLayer::new(served)
        .wait(AT_ONCE)
        .layer(service_fn(async |_| Ok::<_, BoxError>(Response::new(Body::empty()))));
    let over_the_wire = server.map_response(|mut response: Response<_>| {
        response.extensions_mut().clear();
        response
    });
    let client = ThrottleLayer::new(sent).wait(AT_ONCE).layer(over_the_wire);
    let status =
        || Some(client.clone().oneshot(Request::new(Body::empty())).now_or_never()?.ok()?.status().as_u16());
    assert_eq!([status(), status(), status()], [Some(200), Some(503), None]);
    rig.clock.advance(Duration::from_millis(17));
    assert_eq!(status(), Some(200));
}

/// The share of 100 calls a second that is served, when `asks` says which answers are a 503 with `Retry-After`.
fn share_served(mut asks: impl FnMut(u32) -> bool) -> (f64, u32) {
    let mut rig = Rig::new();
    let layer = ThrottleLayer::new(rig.fixed("all", Priority::Normal, 1000.0, 1000)).wait(AT_ONCE);
    let (mut sent, mut served) = (0, 0);
    for _ in 0..3000 {
        rig.advance(Duration::from_millis(10));
        let status = if asks(sent) { 503 } else { 200 };
        let client =
            layer.layer(service_fn(move |_| std::future::ready(Ok::<_, BoxError>(refusal(status, "5")))));
        if client.oneshot(Request::new(Body::empty())).now_or_never().unwrap().is_ok() {
            sent += 1;
            served += u32::from(status == 200);
        }
    }
    (f64::from(served) / 3000.0, sent)
}

#[test]
fn a_few_replicas_hints_pause_nothing_and_those_of_most_do() {
    assert_eq!(share_served(|sent| sent % 10 == 4).0, 0.9);
    assert_eq!(share_served(|sent| sent % 10 >= 7).0, 0.7);
    assert!(share_served(|sent| sent % 10 >= 2).1 < 30);
    assert!(share_served(|sent| sent >= 1000).1 < 1020);
}

#[test]
fn an_endless_hint_under_no_cap_is_no_panic() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    send(&ThrottleLayer::new(class.clone()).max_retry_after(Duration::MAX))(refusal(503, &"9".repeat(400)));
    assert_eq!(seconds_shut(&rig, &class), 100);
}

#[test]
fn a_short_hint_does_not_cut_a_long_one_short() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let layer = ThrottleLayer::new(class.clone());
    let (first, second) = (send(&layer), send(&layer));
    first(refusal(503, "9"));
    second(refusal(503, "1"));
    assert_eq!(seconds_shut(&rig, &class), 9);
}

#[test]
fn a_hint_does_not_lift_an_operators_override() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let finish = send(&ThrottleLayer::new(class.clone()));
    class.override_rate(0.0, Some(Duration::from_secs(20))).unwrap();
    finish(refusal(503, "1"));
    assert!(seconds_shut(&rig, &class) >= 20);
}

#[test]
fn a_pushback_in_a_streams_trailers_is_honoured() {
    let rig = Rig::new();
    let class = rig.class("all", Priority::Normal);
    let (sender, body) = piped_body();
    let response = std::sync::Arc::new(std::sync::Mutex::new(Some(grpc_response(body))));
    let client =
        service_fn(move |_| std::future::ready(response.lock().unwrap().take().ok_or("called twice")));
    let call = ThrottleLayer::new(class.clone()).layer(client).oneshot(Request::new(Body::empty()));
    let mut stream = call.now_or_never().unwrap().unwrap().into_body();

    let mut last = trailers(tonic::Code::Unavailable);
    last.insert("grpc-retry-pushback-ms", 4000.into());
    sender.send(Frame::trailers(last)).unwrap();
    assert!(stream.frame().now_or_never().unwrap().unwrap().unwrap().is_trailers());
    assert_eq!(seconds_shut(&rig, &class), 4);
}
