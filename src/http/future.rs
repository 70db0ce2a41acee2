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
use crate::adapter::{Call, Decision, Deferred};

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
    #[inline]
    pub(super) fn new(inner: &mut S, decision: Decision, head: Parts, body: B, codes: Option<Codes>) -> Self {
        let state = match decision {
            Decision::Start(mut call) => {
                let request = Request::from_parts(head, RequestBody::direct(body, &mut call));
                return Self { state: call.run(|| start(inner, request)), call, codes };
            }
            Decision::Defer(deferred) => State::Waiting {
                wait: Box::pin(wait(deferred, head, Held::new(body), codes)),
                inner: Some(Box::new(inner.clone())),
            },
            Decision::Refuse(refusal) => {
                State::Refused { refused: Refused::new(refusal, &head, Held::new(body).rest, codes) }
            }
        };
        Self { state, call: Call::default(), codes }
    }
}

#[inline]
fn start<S: Service<Started<B>> + Clone, B: Body>(inner: &mut S, request: Started<B>) -> State<S, B> {
    // No wake-up is lost: the future's first poll asks again, with a real waker.
    match inner.poll_ready(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(())) => State::Running { future: inner.call(request) },
        Poll::Ready(Err(error)) => State::Failed { error: Some(error) },
        Poll::Pending => {
            // The instance that was polled holds the place in the queue, so that one goes along.
            let fresh = inner.clone();
            State::Unready { inner: Box::new(mem::replace(inner, fresh)), request: Some(Box::new(request)) }
        }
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
        Ok(mut call) => {
            let body = RequestBody::held(body, &mut call);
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
            let next = match this.state.as_mut().project() {
                Projection::Running { future } => match ready!(this.call.poll(|| future.poll(context))) {
                    Ok(response) => {
                        let (call, codes) = (mem::take(this.call), this.codes.map(|codes| codes.overload));
                        return Poll::Ready(Ok(ResponseBody::follow(response, call, codes, None)));
                    }
                    Err(error) => break error,
                },
                Projection::Refused { refused } => return Poll::Ready(Ok(refused.answer(context))),
                Projection::Failed { error } => break error.take().expect(COMPLETED),
                Projection::Waiting { wait, inner } => match ready!(wait.as_mut().poll(context)) {
                    Ok((call, request)) => {
                        *this.call = call;
                        State::Unready {
                            inner: inner.take().expect(COMPLETED),
                            request: Some(Box::new(request)),
                        }
                    }
                    Err(refused) => State::Refused { refused },
                },
                Projection::Unready { inner, request } => {
                    match ready!(this.call.run(|| inner.poll_ready(context))) {
                        Ok(()) => {
                            let request = *request.take().expect(COMPLETED);
                            State::Running { future: this.call.run(|| inner.call(request)) }
                        }
                        Err(error) => break error,
                    }
                }
            };
            this.state.set(next);
        };
        this.call.finish(this.call.outcome_of_error());
        Poll::Ready(Err(error))
    }
}

impl<S: Service<Started<B>>, B: Body> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
