//! A gRPC call from its admission to its response head.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::request_body::SharedCall;
use super::response_body::Reader;
use super::status::{self, OverloadCodes};
use super::{RequestBody, ResponseBody};
use crate::http::dispatch::Dispatch;
use crate::http::outcome::OutcomeRules;
use crate::http::priority::with_priority;
use crate::{Priority, Rejected};

pin_project! {
    /// The response of an [`Admission`](super::Admission). Dropping it cancels the call's permit.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, ReqBody>
    where
        S: Service<Request<RequestBody<ReqBody>>>,
    {
        #[pin]
        state: State<S, Request<RequestBody<ReqBody>>>,
    }
}

pin_project! {
    #[project = StateProjection]
    pub(super) enum State<S, R>
    where
        S: Service<R>,
    {
        Admitted {
            #[pin]
            dispatch: Dispatch<S, R>,
            call: Option<Arc<SharedCall>>,
            priority: Option<Priority>,
            rules: OutcomeRules,
            codes: OverloadCodes,
        },
        Rejected { code: u8, rejected: Rejected },
    }
}

impl<S: Service<Request<RequestBody<ReqBody>>>, ReqBody> ResponseFuture<S, ReqBody> {
    pub(super) fn new(state: State<S, Request<RequestBody<ReqBody>>>) -> Self {
        Self { state }
    }
}

impl<S, ReqBody, ResBody> Future for ResponseFuture<S, ReqBody>
where
    S: Service<Request<RequestBody<ReqBody>>, Response = Response<ResBody>>,
    ResBody: Body + Unpin,
{
    type Output = Result<Response<ResponseBody<ResBody>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().state.project() {
            StateProjection::Rejected { code, rejected } => {
                Poll::Ready(Ok(status::rejection(*code, *rejected)))
            }
            StateProjection::Admitted { dispatch, call, priority, rules, codes } => {
                let result = ready!(with_priority(*priority, || dispatch.poll(cx)));
                let Some(call) = call.take() else {
                    return Poll::Ready(result.map(|response| response.map(ResponseBody::unwatched)));
                };
                let response = result.inspect_err(|_| call.end(rules.on_error))?;
                let reader =
                    Reader { class: call.class.clone(), codes: *codes, longest_pause: Duration::ZERO };
                let (outcome, response) = reader.read(response, rules);
                call.end(outcome);
                Poll::Ready(Ok(response))
            }
        }
    }
}

impl<S: Service<Request<RequestBody<ReqBody>>>, ReqBody> fmt::Debug for ResponseFuture<S, ReqBody> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
