//! The service that admits or refuses each gRPC call.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::status::Codes;
use super::{RequestBody, ResponseBody, ResponseFuture};
use crate::adapter::Policy;
use crate::adapter::options::inner_accessors;

/// The service that [`AdmissionLayer`](super::AdmissionLayer) makes.
///
/// It is always ready. An admitted call waits for the inner service, and that wait is part of its latency.
#[derive(Clone, Debug)]
pub struct Admission<S> {
    pub(super) inner: S,
    pub(super) policy: Arc<Policy<Parts>>,
    pub(super) codes: Codes,
}

impl<S> Admission<S> {
    inner_accessors!();
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Admission<S>
where
    S: Service<Request<RequestBody<ReqBody>>, Response = Response<ResBody>> + Clone,
    ResBody: Body + Unpin,
{
    type Response = Response<ResponseBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, ReqBody>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (decision, request) = self.policy.decide(request);
        ResponseFuture::new(&mut self.inner, decision, request, self.codes)
    }
}
