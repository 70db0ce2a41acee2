//! A request through a tower layer to a handler that answers at once. There is no socket and no runtime.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use axum::body::Body;
use http::{Request, Response};
use tidegate::http::AdmissionLayer;
use tower::{Layer, Service, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::GlobalKeyExtractor;

use super::calls::class;
use super::timing::{Expect, Workload};

fn handler<B>() -> impl Service<Request<B>, Response = Response<Body>, Error = Infallible> + Clone + Sync {
    service_fn(|request: Request<B>| {
        black_box(&request);
        ready(Ok(Response::new(Body::empty())))
    })
}

/// Each thread has a clone of the service, as each connection of a server has.
fn through<B>(
    service: impl Service<Request<String>, Response = Response<B>> + Clone + Sync + 'static,
) -> Workload {
    Workload::new(Expect::AllAdmitted, move || {
        let mut service = service.clone();
        move |_| {
            let context = &mut Context::from_waker(Waker::noop());
            if service.poll_ready(context).is_pending() {
                return false;
            }
            let mut call = pin!(service.call(black_box(Request::new(String::new()))));
            // A poll that the system interrupts looks costly, and our layer then yields once for a while.
            loop {
                if let Poll::Ready(answer) = call.as_mut().poll(context) {
                    return matches!(&answer, Ok(response) if black_box(response).status().is_success());
                }
            }
        }
    })
}

/// What both sides of the layer's row cost before any limiter.
pub(super) fn bare() -> Workload {
    through(handler())
}

pub(super) fn admission() -> Workload {
    through(AdmissionLayer::new(class(|class| class)).layer(handler()))
}

/// One key for all requests, which is the peer's cheapest setting, and a quota that is never reached.
pub(super) fn governor() -> Workload {
    let mut config = GovernorConfigBuilder::default().key_extractor(GlobalKeyExtractor);
    let config = config.per_nanosecond(1).burst_size(1_000_000_000).finish().expect("not zero");
    through(GovernorLayer::<_, _, Body>::new(config).layer(handler()))
}
