//! A gRPC call from its admission to its response head.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::request_body::watch_request;
use super::response_body::Reader;
use super::status::{self, Codes, DEADLINE_EXCEEDED, is_grpc};
use super::{RequestBody, ResponseBody};
use crate::adapter::{Call, Decision, Refusal};
use crate::http::discard::discard;
use crate::http::exchange::Exchange;
use crate::http::rejection;

pin_project! {
    /// The response of an [`Admission`](super::Admission). Dropping it cancels the call's permit.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, ReqBody>
    where
        S: Service<Request<RequestBody<ReqBody>>>,
    {
        #[pin]
        exchange: Exchange<S, ReqBody, Request<RequestBody<ReqBody>>>,
        codes: Codes,
    }
}

impl<S: Service<Request<RequestBody<ReqBody>>> + Clone, ReqBody> ResponseFuture<S, ReqBody> {
    pub(super) fn new(inner: &mut S, decision: Decision, request: Request<ReqBody>, codes: Codes) -> Self {
        Self { exchange: Exchange::new(inner, decision, request, watch_request), codes }
    }
}

impl<S, ReqBody, ResBody> Future for ResponseFuture<S, ReqBody>
where
    S: Service<Request<RequestBody<ReqBody>>, Response = Response<ResBody>>,
    ResBody: Body + Unpin,
{
    type Output = Result<Response<ResponseBody<ResBody>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let codes = *this.codes;
        this.exchange.poll(
            cx,
            watch_request,
            |answer, call| report(answer, call, codes),
            |refusal, request| Ok(refuse(&refusal, request, codes)),
        )
    }
}

fn report<B: Body + Unpin, E>(
    answer: Result<Response<B>, E>,
    call: &mut Call,
    codes: Codes,
) -> Result<Response<ResponseBody<B>>, E> {
    let response = answer.inspect_err(|_| call.finish(call.outcome_of_error()))?;
    if !call.is_guarded() {
        return Ok(response.map(ResponseBody::unwatched));
    }
    Ok(Reader { codes: codes.overload, paused: None }.read(response, call).1)
}

fn refuse<B, ResBody: Default>(refusal: &Refusal, request: Request<B>, codes: Codes) -> Response<ResBody> {
    let mut response = if is_plain_http(&request) {
        rejection::response(refusal)
    } else {
        let code = if refusal.is_past_deadline() { DEADLINE_EXCEEDED } else { codes.rejection };
        let mut response = status::rejection(code, refusal.rejected());
        rejection::insert_all(response.headers_mut(), refusal.explanation());
        response
    };
    discard(request, response.headers_mut());
    response
}

/// A server may have REST routes beside its gRPC services, and their callers would take gRPC's 200 for a success.
/// A blank request, as a test makes, says nothing either way.
fn is_plain_http<B>(request: &Request<B>) -> bool {
    let is_blank = request.headers().is_empty() && request.uri() == "/";
    !is_blank && !is_grpc(request.headers())
}

impl<S: Service<Request<RequestBody<ReqBody>>>, ReqBody> fmt::Debug for ResponseFuture<S, ReqBody> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
