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

impl<S: Service<R> + Clone, R> Dispatch<S, R> {
    #[inline]
    pub(crate) fn start(service: &mut S, request: R) -> Self {
        // No wake-up is lost: the first poll of `Waiting` asks again, with a real waker.
        match service.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => Self::Called { future: service.call(request) },
            Poll::Ready(Err(error)) => Self::Failed { error: Some(error) },
            Poll::Pending => {
                // The instance that was polled holds the place in the queue, so that one goes along.
                let fresh = service.clone();
                Self::Waiting { parked: Box::new((mem::replace(service, fresh), Some(request))) }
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
