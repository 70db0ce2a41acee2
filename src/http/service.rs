//! The service that admits or refuses each HTTP request or gRPC call.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::grpc_status::{Codes, is_health_check};
use super::{RequestBody, ResponseBody, ResponseFuture};
use crate::adapter::options::inner_accessors;
use crate::adapter::{Call, Decision, Policy};

/// The service that a server's `AdmissionLayer` makes.
///
/// It is always ready. An admitted request waits for the inner service, and that wait is part of its latency.
#[derive(Clone, Debug)]
pub struct Admission<S> {
    pub(crate) inner: S,
    pub(crate) policy: Arc<Policy<Parts>>,
    /// Set by the gRPC layer.
    pub(crate) codes: Option<Codes>,
}

impl<S> Admission<S> {
    inner_accessors!();
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Admission<S>
where
    S: Service<Request<RequestBody<ReqBody>>, Response = Response<ResBody>> + Clone,
    ReqBody: Body<Data: Send> + Send + 'static,
    ResBody: Body,
{
    type Response = Response<ResponseBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, ReqBody>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (head, body) = request.into_parts();
        let decision = match self.codes {
            Some(_) if is_health_check(head.uri.path()) => Decision::Start(Call::default()),
            _ => self.policy.admit(&head, &head),
        };
        match decision {
            Decision::Start(call) => {
                let body = RequestBody::direct(body, &call);
                ResponseFuture::start(&mut self.inner, call, Request::from_parts(head, body), self.codes)
            }
            Decision::Defer(deferred) => ResponseFuture::defer(&self.inner, deferred, head, body, self.codes),
            Decision::Refuse(refusal) => ResponseFuture::refuse(refusal, head, body, self.codes),
        }
    }
}
