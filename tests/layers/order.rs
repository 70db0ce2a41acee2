//! Who goes next when requests wait in a layer with no setting. There is no runtime: the tests poll by hand.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::request::Parts;
use http::{Request, Response};
use tidegate::Priority::{self, Bulk, Critical, Normal};
use tidegate::client::ThrottleLayer;
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Engine, Permit, Rejected};
use tower::{Layer, Service, ServiceExt};

use crate::support::{Rig, millis};

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Http,
    Grpc,
    Client,
}

/// Ends with the response's body, or with `None` for a refusal.
pub type Answer = LocalBoxFuture<'static, Option<Body>>;

/// Answers at once, with the body that it makes for a request's key.
#[derive(Clone)]
pub struct Handler(pub Arc<dyn Fn(&str) -> Body + Send + Sync>);

impl<B> Service<Request<B>> for Handler {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = std::future::Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), Infallible>> {
        Ok(()).into()
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        ready(Ok(Response::new(self.0(request.headers()["x-key"].to_str().unwrap()))))
    }
}

/// A layer with a class for each priority.
pub struct Guarded {
    pub classes: [Class; 3],
    send: Box<dyn Fn(Request<Body>) -> Answer>,
}

impl Guarded {
    pub fn new(engine: &Engine, side: Side, handler: Handler) -> Self {
        let classes = Priority::ALL.map(|priority| engine.class(priority.as_str(), priority).unwrap());
        let all = classes.clone();
        let pick =
            move |request: &Parts| all.iter().find(|class| request.uri.path()[1..] == *class.name()).cloned();
        let send = match side {
            Side::Http => sender(AdmissionLayer::from_fn(pick).key_header("x-key").unwrap().layer(handler)),
            Side::Grpc => sender(
                tidegate::grpc::AdmissionLayer::from_fn(pick).key_header("x-key").unwrap().layer(handler),
            ),
            Side::Client => sender(ThrottleLayer::from_fn(pick).key_header("x-key").unwrap().layer(handler)),
        };
        Self { classes, send }
    }

    pub fn send(&self, priority: Priority, key: &str) -> Answer {
        (self.send)(Request::get(format!("/{priority}")).header("x-key", key).body(Body::empty()).unwrap())
    }
}

fn sender<S>(service: S) -> Box<dyn Fn(Request<Body>) -> Answer>
where
    S: Service<Request<Body>, Response = Response<tidegate::http::ResponseBody<Body>>> + Clone + 'static,
{
    Box::new(move |request| {
        let body = |answer: Result<S::Response, _>| {
            let response = answer.ok().filter(|response| response.extensions().get::<Rejected>().is_none());
            response.map(|response| Body::new(response.into_body()))
        };
        service.clone().oneshot(request).map(body).boxed_local()
    })
}

/// An engine that is told nothing, and has seen a calm service with four requests in flight.
fn with_learned_limit() -> Rig {
    let mut rig = Rig::new();
    let class = rig.class("earlier", Normal);
    let mut running = VecDeque::new();
    for _ in 0..4000 {
        running.extend(class.try_admit());
        rig.advance(millis(5));
        if running.len() == 4 {
            running.pop_front().unwrap().success();
        }
    }
    running.into_iter().for_each(Permit::success);
    rig
}

/// Each layer, under a limit that is stated and under one that is learned.
fn full_layers(stated_places: u32) -> impl Iterator<Item = (Side, Rig)> {
    [Side::Http, Side::Grpc, Side::Client].into_iter().flat_map(move |side| {
        [(side, Rig::from(Engine::builder().max_in_flight(stated_places))), (side, with_learned_limit())]
    })
}

/// The keys of `requests` in the order in which they start. All come while the places are taken.
fn starts(side: Side, rig: &Rig, requests: &[(Priority, &str)]) -> Vec<String> {
    let started = Arc::new(Mutex::new(Vec::new()));
    let log = started.clone();
    let handler = Handler(Arc::new(move |key| {
        log.lock().unwrap().push(key.to_owned());
        Body::from("holds its place")
    }));
    let guarded = Guarded::new(&rig.engine, side, handler);
    let start_at_once = || guarded.send(Critical, "first").now_or_never().map(Option::unwrap);
    let mut running: VecDeque<_> = std::iter::from_fn(start_at_once).take(1000).collect();
    let places = running.len();
    let learned = rig.engine.signal().concurrency_limits[0];
    assert_eq!(rig.engine.snapshot().max_in_flight.map(u64::from).or(learned), Some(places as u64));
    let mut waiting: Vec<_> = requests.iter().map(|(priority, key)| guarded.send(*priority, key)).collect();
    loop {
        waiting.retain_mut(|answer| {
            answer.now_or_never().map(|body| running.push_back(body.unwrap())).is_none()
        });
        assert!(running.len() <= places);
        if running.pop_front().is_none() {
            return started.lock().unwrap().split_off(places);
        }
    }
}

#[test]
fn a_freed_place_goes_to_the_most_important_waiter() {
    for (side, rig) in full_layers(1) {
        let requests = [(Bulk, "bulk"), (Normal, "normal"), (Critical, "critical")];
        assert_eq!(starts(side, &rig, &requests), ["critical", "normal", "bulk"], "{side:?}");
    }
}

#[test]
fn a_quiet_key_does_not_wait_behind_a_noisy_keys_backlog() {
    for (side, rig) in full_layers(4) {
        let requests = [vec![(Normal, "noisy"); 100], vec![(Normal, "quiet")]].concat();
        let order = starts(side, &rig, &requests);
        assert!(order.len() == 101 && order[..8].contains(&"quiet".to_owned()), "{side:?}: {order:?}");
    }
}

#[test]
fn shadow_mode_delays_nothing_and_counts_what_would_have_waited() {
    for side in [Side::Http, Side::Grpc, Side::Client] {
        let rig = Rig::from(Engine::builder().max_in_flight(1).shadow(true));
        let guarded = Guarded::new(&rig.engine, side, Handler(Arc::new(|_| "holds its place".into())));
        let _running = [(); 3].map(|()| guarded.send(Normal, "any").now_or_never().unwrap().unwrap());
        assert_eq!(guarded.classes[1].snapshot().would_wait, 2, "{side:?}");
    }
}

#[test]
fn critical_callers_get_their_part_of_a_downstreams_quota() {
    for seed in 0..3 {
        let mut rig = Rig::from(Engine::builder().max_rate(2.0));
        let guarded = Guarded::new(&rig.engine, Side::Client, Handler(Arc::new(|_| Body::empty())));
        let (mut random, mut waiting) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (mut asked, mut critical, mut all) = (0, 0, 0);
        while rig.clock.now() < Duration::from_secs(600) {
            for (priority, per_minute) in [(Critical, 50), (Bulk, 240)] {
                if random.u32(..6000) < per_minute {
                    asked += u32::from(priority == Critical);
                    waiting.push((priority, guarded.send(priority, "any")));
                }
            }
            waiting.retain_mut(|(priority, answer)| {
                let Some(body) = answer.now_or_never() else { return true };
                all += u32::from(body.is_some());
                critical += u32::from(body.is_some() && *priority == Critical);
                false
            });
            rig.advance(millis(10));
        }
        assert!(
            critical * 100 >= asked * 95 && (900..=1203).contains(&all),
            "{critical} of {asked}, {all} in all"
        );
    }
}
