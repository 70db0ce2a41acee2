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
use crate::adapter::{Call, Policy};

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
        let (mut call, mut otherwise) = (Call::default(), None);
        if self.codes.is_none() || !is_health_check(head.uri.path()) {
            self.policy.admit_into(&head, &head, &mut call, &mut otherwise);
        }
        match otherwise {
            None => ResponseFuture::start(&mut self.inner, call, head, body, self.codes),
            Some(decision) => ResponseFuture::new(&mut self.inner, decision, head, body, self.codes),
        }
    }
}
