//! A server's request from the policy's decision to its response's head, for HTTP and gRPC alike.

use std::any::type_name;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::grpc_status::Codes;
use super::refused::Refused;
use super::request_body::Held;
use super::{RequestBody, ResponseBody};
use crate::adapter::{Call, Deferred, Refusal};

type Started<B> = Request<RequestBody<B>>;
type Wait<B> = Pin<Box<dyn Future<Output = Result<(Call, Started<B>), Refused<B>>> + Send>>;

const COMPLETED: &str = "polled after completion";

pin_project! {
    /// The response of an [`Admission`](super::Admission). Dropping it cancels the request's permit.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, B>
    where
        S: Service<Started<B>>,
        B: Body,
    {
        #[pin]
        state: State<S, B>,
        call: Call,
        codes: Option<Codes>,
    }
}

pin_project! {
    // What is rare is boxed, so that the usual future does not carry room for a request.
    #[project = Projection]
    enum State<S, B>
    where
        S: Service<Started<B>>,
        B: Body,
    {
        Waiting { wait: Wait<B>, inner: Option<Box<S>> },
        // Admitted, and waiting for the inner service. A queue there is part of the latency.
        Unready { inner: Box<S>, request: Option<Box<Started<B>>> },
        Running { #[pin] future: S::Future },
        Failed { error: Option<S::Error> },
        Refused { refused: Refused<B> },
    }
}

impl<S, B> ResponseFuture<S, B>
where
    S: Service<Started<B>> + Clone,
    B: Body<Data: Send> + Send + 'static,
{
    #[inline(always)]
    pub(super) fn start(inner: &mut S, call: Call, request: Started<B>, codes: Option<Codes>) -> Self {
        let (meter, _priority) = call.step();
        // No wake-up is lost: the future's first poll asks again, with a real waker.
        let state = match inner.poll_ready(&mut Context::from_waker(Waker::noop())) {
            // Built where it is returned, as a handler's future is large.
            Poll::Ready(Ok(())) if meter.is_none() => {
                drop(meter);
                return Self { state: State::Running { future: inner.call(request) }, call, codes };
            }
            Poll::Ready(Ok(())) => State::Running { future: inner.call(request) },
            Poll::Ready(Err(error)) => State::Failed { error: Some(error) },
            Poll::Pending => {
                // The instance that was polled holds the place in the queue, so that one goes along.
                let fresh = inner.clone();
                let request = Some(Box::new(request));
                State::Unready { inner: Box::new(mem::replace(inner, fresh)), request }
            }
        };
        drop(meter);
        Self { state, call, codes }
    }

    #[inline(never)]
    pub(super) fn defer(
        inner: &S,
        deferred: Box<Deferred>,
        head: Parts,
        body: B,
        codes: Option<Codes>,
    ) -> Self {
        let wait = Box::pin(wait(deferred, head, Held::new(body), codes));
        Self {
            state: State::Waiting { wait, inner: Some(Box::new(inner.clone())) },
            call: Call::default(),
            codes,
        }
    }

    #[inline(never)]
    pub(super) fn refuse(refusal: Refusal, head: Parts, body: B, codes: Option<Codes>) -> Self {
        let refused = Refused::new(refusal, &head, Held::new(body).rest, codes);
        Self { state: State::Refused { refused }, call: Call::default(), codes }
    }
}

async fn wait<B: Body + Send + 'static>(
    mut deferred: Box<Deferred>,
    head: Parts,
    mut body: Held<B>,
    codes: Option<Codes>,
) -> Result<(Call, Started<B>), Refused<B>> {
    // tonic's server, which passes a body of its own, allows a connection any number of streams.
    deferred.holds_stream &= !type_name::<B>().contains("tonic::");
    let mut was_asked_for = false;
    let read_ahead = |context: &mut Context<'_>| {
        was_asked_for = true;
        body.read_ahead(context)
    };
    match deferred.wait(read_ahead).await {
        Ok(call) => {
            let body = RequestBody::held(body, &call);
            Ok((call, Request::from_parts(head, body)))
        }
        Err(refusal) => {
            let mut refused = Refused::new(refusal, &head, body.rest, codes);
            refused.holds_back &= !was_asked_for;
            Err(refused)
        }
    }
}

impl<S, B, R> Future for ResponseFuture<S, B>
where
    S: Service<Started<B>, Response = Response<R>>,
    B: Body + Send + 'static,
    R: Body,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let error = loop {
            let Projection::Running { future } = this.state.as_mut().project() else {
                match ready!(poll_start(this.state.as_mut(), this.call, context)) {
                    Ok(None) => continue,
                    Ok(Some(refusal)) => return Poll::Ready(Ok(refusal)),
                    Err(error) => break error,
                }
            };
            let step = this.call.step();
            let polled = future.poll(context);
            drop(step);
            this.call.after_poll();
            match ready!(polled) {
                Ok(response) => {
                    let codes = this.codes.map(|codes| codes.overload);
                    return Poll::Ready(Ok(ResponseBody::follow(response, this.call, codes, None)));
                }
                Err(error) => break error,
            }
        };
        this.call.finish(this.call.outcome_of_error());
        Poll::Ready(Err(error))
    }
}

/// Takes a request that is not running one step on. Gives the response if it is refused.
#[inline(never)]
fn poll_start<S: Service<Started<B>>, B: Body + Send + 'static, R: Default>(
    mut state: Pin<&mut State<S, B>>,
    call: &mut Call,
    context: &mut Context<'_>,
) -> Poll<Result<Option<Response<R>>, S::Error>> {
    let next = match state.as_mut().project() {
        Projection::Running { .. } => return Poll::Ready(Ok(None)),
        Projection::Refused { refused } => return Poll::Ready(Ok(Some(refused.answer(context)))),
        Projection::Failed { error } => return Poll::Ready(Err(error.take().expect(COMPLETED))),
        Projection::Waiting { wait, inner } => match ready!(wait.as_mut().poll(context)) {
            Ok((admitted, request)) => {
                *call = admitted;
                State::Unready { inner: inner.take().expect(COMPLETED), request: Some(Box::new(request)) }
            }
            Err(refused) => State::Refused { refused },
        },
        Projection::Unready { inner, request } => {
            let _step = call.step();
            ready!(inner.poll_ready(context))?;
            State::Running { future: inner.call(*request.take().expect(COMPLETED)) }
        }
    };
    state.set(next);
    Poll::Ready(Ok(None))
}

impl<S: Service<Started<B>>, B: Body> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
