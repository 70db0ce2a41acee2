//! Any values in the headers that the layers read, through each layer, as a request and as a response.

mod message;

use std::convert::Infallible;
use std::future::ready;
use std::time::Duration;

use futures_util::FutureExt;
use http::{HeaderMap, Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use tidegate::client::{ThrottleLayer, retry_after};
use tidegate::http::{PRIORITY_HEADER, current_priority};
use tidegate::{Class, Engine, ManualClock, Priority, Reason};
use tower::{Layer, ServiceExt, service_fn};

use self::message::{Body, Message};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub fn check(input: &[u8]) {
    let message = Message::read(input);
    let (engine, _controller) = Engine::builder().clock(ManualClock::new()).build_manual().unwrap();
    let class = |name: &str, priority| engine.class(name, priority).unwrap();
    let classes = Priority::ALL.map(|priority| class(priority.as_str(), priority));
    let callers = [class("refused", Priority::Normal), class("answered", Priority::Normal)];

    check_hint(&message.headers);
    serve_http(&message, &classes);
    serve_grpc(&message, &classes);
    call(&message, StatusCode::SERVICE_UNAVAILABLE, &callers[0]);
    call(&message, StatusCode::OK, &callers[1]);
    for class in engine.snapshot().classes {
        assert_eq!((class.in_flight, class.cancelled), (0, 0), "{class:?}");
    }
}

/// The value of a header if it is a plain whole number that gRPC could carry.
fn whole_number(headers: &HeaderMap, name: &str) -> Option<u64> {
    let digits = headers.get(name)?.as_bytes();
    let is_plain = (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_plain.then(|| digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
}

/// The first of these headers that is there decides, if it is plain.
fn check_hint(headers: &HeaderMap) {
    let hint = retry_after(headers);
    let in_milliseconds = [("grpc-retry-pushback-ms", 1), ("retry-after-ms", 1), ("retry-after", 1000)];
    if let Some((name, unit)) = in_milliseconds.into_iter().find(|(name, _)| headers.contains_key(*name))
        && let Some(number) = whole_number(headers, name)
    {
        assert_eq!(hint, Some(Duration::from_millis(number * unit)));
    }
}

/// Only one header that names a priority moves a request out of its own class, which is the normal one.
fn expected_priority(headers: &HeaderMap) -> Priority {
    let values: Vec<&[u8]> = headers.get_all(PRIORITY_HEADER).iter().map(|value| value.as_bytes()).collect();
    match values.concat().trim_ascii().to_ascii_lowercase().as_slice() {
        b"critical" if values.len() == 1 => Priority::Critical,
        b"bulk" if values.len() == 1 => Priority::Bulk,
        _ => Priority::Normal,
    }
}

/// Nothing here waits, so one poll finishes every future.
fn finish<T, E: std::fmt::Debug>(future: impl Future<Output = Result<T, E>>) -> T {
    future.now_or_never().expect("ready at once").expect("no error")
}

fn serve_http(message: &Message, classes: &[Class; 3]) {
    let handler =
        service_fn(|_| ready(Response::builder().extension(current_priority()).body(String::new())));
    let untrusting = tidegate::http::AdmissionLayer::new(classes[1].clone());
    let trusting = untrusting.clone().trust_priority(classes.clone(), |_| true);
    for (layer, version, expected) in [
        (untrusting, Version::HTTP_11, Priority::Normal),
        (trusting, Version::HTTP_2, expected_priority(&message.headers)),
    ] {
        let response = finish(layer.layer(handler).oneshot(message.request(version)));
        assert_eq!(response.extensions().get(), Some(&Some(expected)));
    }
}

fn serve_grpc(message: &Message, classes: &[Class; 3]) {
    let handler = service_fn(|request: Request<tidegate::grpc::RequestBody<Body>>| {
        assert_eq!(current_priority(), Some(expected_priority(&message.headers)));
        assert_unchanged(request.into_body(), message);
        ready(Ok::<_, Infallible>(message.response(StatusCode::OK)))
    });
    let layer =
        tidegate::grpc::AdmissionLayer::new(classes[1].clone()).trust_priority(classes.clone(), |_| true);
    let response = finish(layer.layer(handler).oneshot(message.request(Version::HTTP_2)));
    assert_unchanged(response.into_body(), message);
    for class in classes {
        class.try_admit().expect("a server's own answer never pauses it").ignore();
    }
}

fn call(message: &Message, status: StatusCode, class: &Class) {
    let answer = message.clone();
    let client = service_fn(move |_| ready(Ok::<_, Infallible>(answer.response(status))));
    let layer = ThrottleLayer::new(class.clone()).max_retry_after(LONGEST_PAUSE);
    let response = finish(layer.layer(client).oneshot(message.request(Version::HTTP_2)));
    assert_unchanged(response.into_body(), message);

    let counts = class.snapshot();
    let code = whole_number(&message.headers, "grpc-status");
    assert!(counts.overloaded == 0 || code.is_none_or(|code| [4, 8, 14].contains(&code)), "{counts:?}");
    match class.try_admit() {
        Ok(permit) => permit.ignore(),
        Err(rejected) => {
            assert!(
                rejected.reason() == Reason::Paused && rejected.retry_after() <= LONGEST_PAUSE,
                "{rejected}"
            );
        }
    }
}

fn assert_unchanged(body: impl http_body::Body<Error = Infallible>, message: &Message) {
    let (passed, sent) = (finish(body.collect()), finish(message.body().collect()));
    assert_eq!(passed.trailers(), Some(&message.trailers));
    assert_eq!(passed.to_bytes(), sent.to_bytes());
}
