//! Hands an admitted request to the inner service, waiting for that to be ready if need be.
//!
//! The layers always report ready, and wait here instead. A queue behind the inner `poll_ready` (a
//! concurrency limit, a buffer) is then part of the measured latency, and a rejection never stands in it.

use std::future::Future;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;
use tower_service::Service;

pin_project! {
    #[project = DispatchProjection]
    pub(crate) enum Dispatch<S, R>
    where
        S: Service<R>,
    {
        Called { #[pin] future: S::Future },
        // Boxed, so that the usual future does not carry room for a request.
        Waiting { parked: Box<(S, Option<R>)> },
        Failed { error: Option<S::Error> },
    }
}

/// No wake-up is lost: the first poll of a waiting [`Dispatch`] asks again, with a real waker.
#[inline]
pub(super) fn poll_ready_now<S: Service<R>, R>(service: &mut S) -> Poll<Result<(), S::Error>> {
    service.poll_ready(&mut Context::from_waker(Waker::noop()))
}

impl<S: Service<R>, R> Dispatch<S, R> {
    pub(super) fn when_ready(service: S, request: R) -> Self {
        Self::Waiting { parked: Box::new((service, Some(request))) }
    }

    #[inline]
    pub(super) fn start(service: &mut S, request: R) -> Self
    where
        S: Clone,
    {
        Self::after(poll_ready_now(service), service, request)
    }

    #[inline]
    pub(super) fn after(readiness: Poll<Result<(), S::Error>>, service: &mut S, request: R) -> Self
    where
        S: Clone,
    {
        match readiness {
            Poll::Ready(Ok(())) => Self::Called { future: service.call(request) },
            Poll::Ready(Err(error)) => Self::Failed { error: Some(error) },
            Poll::Pending => {
                // The instance that was polled holds the place in the queue, so that one goes along.
                let fresh = service.clone();
                Self::when_ready(mem::replace(service, fresh), request)
            }
        }
    }
}

impl<S: Service<R>, R> Future for Dispatch<S, R> {
    type Output = Result<S::Response, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let future = match self.as_mut().project() {
                DispatchProjection::Called { future } => return future.poll(cx),
                DispatchProjection::Failed { error } => {
                    return Poll::Ready(Err(error.take().expect("polled after completion")));
                }
                DispatchProjection::Waiting { parked } => {
                    let (service, request) = &mut **parked;
                    ready!(service.poll_ready(cx))?;
                    service.call(request.take().expect("polled after completion"))
                }
            };
            self.set(Self::Called { future });
        }
    }
}
