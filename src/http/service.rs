//! The service that admits or refuses each HTTP request.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use tower_service::Service;

use super::ResponseFuture;
use super::bodies::has_no_body;
use super::dispatch::poll_ready_now;
use crate::Class;
use crate::adapter::options::inner_accessors;
use crate::adapter::run_queue::take_plain_start;
use crate::adapter::{Policy, PriorityScope};

/// The service that [`AdmissionLayer`](super::AdmissionLayer) makes.
///
/// It is always ready. An admitted request waits for the inner service, and that wait is part of its latency.
#[derive(Clone, Debug)]
pub struct Admission<S> {
    inner: S,
    settings: Arc<Settings>,
}

#[derive(Debug)]
struct Settings {
    policy: Policy<Parts>,
    plain_class: Option<Class>,
}

impl<S> Admission<S> {
    inner_accessors!();

    pub(super) fn new(inner: S, policy: Policy<Parts>) -> Self {
        Self { inner, settings: Arc::new(Settings { plain_class: policy.plain_class().cloned(), policy }) }
    }
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Admission<S>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
    ResBody: Default,
{
    type Response = Response<ResBody>;
    type Error = S::Error;
    type Future = ResponseFuture<S, ReqBody>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, mut request: Request<ReqBody>) -> Self::Future {
        let Settings { policy, plain_class } = &*self.settings;
        let inner = &mut self.inner;
        // One function, as each that the request is passed to may copy it.
        let class = match plain_class {
            Some(class) if has_no_body(&mut request) && take_plain_start() => class,
            _ => return call_in_full(inner, policy, request),
        };
        let permit = match class.try_admit_owned() {
            Ok(permit) => permit,
            Err(rejected) => return ResponseFuture::new(inner, policy.refuse(class, rejected), request),
        };
        let _priority = PriorityScope::enter(Some(class.priority()));
        match poll_ready_now(inner) {
            Poll::Ready(Ok(())) => ResponseFuture::plain(inner.call(request), permit),
            readiness => ResponseFuture::not_ready(inner, readiness, permit, request),
        }
    }
}

#[inline(never)]
fn call_in_full<S, B>(inner: &mut S, policy: &Policy<Parts>, request: Request<B>) -> ResponseFuture<S, B>
where
    S: Service<Request<B>> + Clone,
{
    let (decision, request) = policy.decide(request);
    ResponseFuture::new(inner, decision, request)
}
