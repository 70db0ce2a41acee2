//! An HTTP request from its admission to its response head.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::bodies::{time_response, watch_request};
use super::discard::discard;
use super::dispatch::Dispatch;
use super::exchange::Exchange;
use super::outcome::stated_in;
use super::rejection;
use crate::adapter::{Call, Decision, PriorityScope, Refusal};
use crate::{Outcome, OwnedPermit};

pin_project! {
    /// The response of an [`Admission`](super::Admission). Dropping it cancels the request's permit.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, ReqBody>
    where
        S: Service<Request<ReqBody>>,
    {
        #[pin]
        state: State<S, ReqBody>,
    }
}

pin_project! {
    #[project = Projection]
    enum State<S, B>
    where
        S: Service<Request<B>>,
    {
        // The usual request needs nothing but its permit. Moving a whole `Call` about would cost it more than
        // its admission does.
        Plain { #[pin] future: S::Future, permit: Option<OwnedPermit> },
        Full { #[pin] exchange: Exchange<S, B, Request<B>> },
    }
}

impl<S: Service<Request<ReqBody>> + Clone, ReqBody> ResponseFuture<S, ReqBody> {
    pub(super) fn new(inner: &mut S, decision: Decision, request: Request<ReqBody>) -> Self {
        Self { state: State::Full { exchange: Exchange::new(inner, decision, request, watch_request) } }
    }

    /// For a request with no body, under a policy with no setting.
    #[inline(always)]
    pub(super) fn plain(future: S::Future, permit: OwnedPermit) -> Self {
        Self { state: State::Plain { future, permit: Some(permit) } }
    }

    /// For such a request, if the inner service is not ready for it.
    #[cold]
    pub(super) fn not_ready(
        inner: &mut S,
        readiness: Poll<Result<(), S::Error>>,
        permit: OwnedPermit,
        request: Request<ReqBody>,
    ) -> Self {
        let dispatch = Dispatch::after(readiness, inner, request);
        Self { state: State::Full { exchange: Exchange::Started { dispatch, call: Call::plain(permit) } } }
    }
}

impl<S, ReqBody, ResBody> Future for ResponseFuture<S, ReqBody>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>>,
    ResBody: Default,
{
    type Output = Result<Response<ResBody>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (future, permit) = match self.project().state.project() {
            Projection::Plain { future, permit } => (future, permit),
            Projection::Full { exchange } => return poll_full(exchange, cx),
        };
        let _priority = PriorityScope::enter(permit.as_ref().map(|permit| permit.class().priority()));
        // The answer is read where it lies. Each move of it costs about as much as the admission.
        let mut polled = future.poll(cx);
        if let Poll::Ready(answer) = &mut polled {
            report_plain(answer, permit);
        }
        polled
    }
}

#[inline(never)]
fn poll_full<S, ReqBody, ResBody: Default>(
    exchange: Pin<&mut Exchange<S, ReqBody, Request<ReqBody>>>,
    cx: &mut Context<'_>,
) -> Poll<Result<Response<ResBody>, S::Error>>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>>,
{
    let answered = |mut answer, call: &mut Call| {
        report(&mut answer, call);
        answer
    };
    exchange.poll(cx, watch_request, answered, |refusal, request| Ok(refuse(&refusal, request)))
}

#[inline(always)]
fn report_plain<B, E>(answer: &mut Result<Response<B>, E>, permit: &mut Option<OwnedPermit>) {
    let Some(permit) = permit.take() else { return };
    match answer {
        Ok(response) if response.status().is_success() && response.extensions().is_empty() => {
            permit.success()
        }
        _ => report(answer, &mut Call::plain(permit)),
    }
}

#[inline(never)]
fn report<B, E>(answer: &mut Result<Response<B>, E>, call: &mut Call) {
    match answer {
        Err(_) => call.finish(call.outcome_of_error()),
        Ok(response) => {
            match stated_in(response.extensions())
                .unwrap_or_else(|| call.outcome_of(response.status().as_u16()))
            {
                Outcome::Success if call.times_body() => time_response(response, call),
                outcome => call.finish(outcome),
            }
        }
    }
}

fn refuse<ReqBody, ResBody: Default>(refusal: &Refusal, request: Request<ReqBody>) -> Response<ResBody> {
    let mut response = rejection::response(refusal);
    discard(request, response.headers_mut());
    response
}

impl<S: Service<Request<ReqBody>>, ReqBody> fmt::Debug for ResponseFuture<S, ReqBody> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
