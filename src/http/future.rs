//! An HTTP request from its admission to its response head.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response, StatusCode};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::call::Call;
use super::dispatch::Dispatch;
use super::outcome::OutcomeRules;
use super::priority::with_priority;
use super::{Outcome, rejection};
use crate::{Priority, Rejected};

pin_project! {
    /// The response of an [`Admission`](super::Admission). Dropping it cancels the request's permit.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, ReqBody>
    where
        S: Service<Request<ReqBody>>,
    {
        #[pin]
        state: State<S, Request<ReqBody>>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S, R>
    where
        S: Service<R>,
    {
        Admitted { #[pin] dispatch: Dispatch<S, R>, call: Call, priority: Option<Priority>, rules: OutcomeRules },
        Rejected { status: StatusCode, rejected: Rejected },
    }
}

impl<S: Service<Request<ReqBody>>, ReqBody> ResponseFuture<S, ReqBody> {
    #[inline]
    pub(super) fn start(
        inner: &mut S,
        request: Request<ReqBody>,
        call: Call,
        priority: Option<Priority>,
        rules: &OutcomeRules,
    ) -> Self
    where
        S: Clone,
    {
        let rules = rules.clone();
        with_priority(priority, || Self {
            state: State::Admitted { call, priority, rules, dispatch: Dispatch::start(inner, request) },
        })
    }

    pub(super) fn rejected(status: StatusCode, rejected: Rejected) -> Self {
        Self { state: State::Rejected { status, rejected } }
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
        match self.project().state.project() {
            StateProjection::Rejected { status, rejected } => {
                Poll::Ready(Ok(rejection::response(*status, *rejected)))
            }
            StateProjection::Admitted { dispatch, call, priority, rules } => {
                let result = ready!(with_priority(*priority, || dispatch.poll(cx)));
                call.end(match &result {
                    Ok(response) => Outcome::stated_in(response.extensions())
                        .unwrap_or_else(|| rules.of_status(response.status())),
                    Err(_) => rules.on_error,
                });
                Poll::Ready(result)
            }
        }
    }
}

impl<S: Service<Request<ReqBody>>, ReqBody> fmt::Debug for ResponseFuture<S, ReqBody> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
