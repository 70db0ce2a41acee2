//! The service that admits each outgoing call.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::attempt::Attempt;
use super::{BoxError, BoxFuture, ThrottleLayer};
use crate::adapter::options::inner_accessors;
use crate::http::ResponseBody;
use crate::http::grpc_status::{self, UNAVAILABLE, is_grpc};

/// The client that [`ThrottleLayer`] makes. It is always ready: any waiting happens in a request's future.
#[derive(Clone, Debug)]
pub struct Throttle<S> {
    pub(super) inner: S,
    pub(super) settings: Arc<ThrottleLayer>,
}

impl<S> Throttle<S> {
    inner_accessors!();
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Throttle<S>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    ReqBody: Body + Send + 'static,
    ResBody: Body + Send + 'static,
{
    type Response = Response<ResponseBody<ResBody>>;
    type Error = BoxError;
    type Future = BoxFuture<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let mut attempt = Attempt::new(&self.settings, &mut head, body.size_hint().exact());
        let client = self.inner.clone();
        Box::pin(async move {
            match attempt.admit(&mut head).await {
                Ok(()) => {}
                // tonic would turn an error into UNKNOWN, which callers take for a bug and do not retry.
                Err(rejected) if is_grpc(&head.headers) => {
                    let mut response = grpc_status::refusal(UNAVAILABLE, rejected, true);
                    response.extensions_mut().insert(rejected);
                    return Ok(response);
                }
                Err(rejected) => return Err(rejected.into()),
            }
            let response = attempt.send(client, Request::from_parts(head, body), |_| false).await?;
            Ok(attempt.follow(response))
        })
    }
}
