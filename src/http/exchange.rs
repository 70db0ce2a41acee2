//! A server's request from the policy's decision to the inner service's answer, for HTTP and gRPC alike.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Request;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::dispatch::Dispatch;
use crate::adapter::{Call, Decision, Deferred, Refusal};

type Refused<B> = Box<(Refusal, Request<B>)>;

pin_project! {
    /// The request comes with a body `B`, and the inner service takes it as an `R`.
    #[project = Projection]
    pub(crate) enum Exchange<S, B, R>
    where
        S: Service<R>,
    {
        Started { #[pin] dispatch: Dispatch<S, R>, call: Call },
        // Boxed, so that the usual future does not carry room for a request.
        Deferred { deferred: Deferred, parked: Option<Box<(S, Request<B>)>> },
        Refused { refused: Option<Refused<B>> },
    }
}

impl<S: Service<R>, B, R> Exchange<S, B, R> {
    /// `prepare` makes an admitted request ready for the inner service.
    #[inline]
    pub(crate) fn new(
        inner: &mut S,
        decision: Decision,
        request: Request<B>,
        prepare: impl FnOnce(Request<B>, &mut Call) -> R,
    ) -> Self
    where
        S: Clone,
    {
        match decision {
            Decision::Start(mut call) => {
                let request = prepare(request, &mut call);
                Self::Started { dispatch: call.run(|| Dispatch::start(inner, request)), call }
            }
            Decision::Defer(deferred) => {
                Self::Deferred { deferred, parked: Some(Box::new((inner.clone(), request))) }
            }
            Decision::Refuse(refusal) => Self::Refused { refused: Some(Box::new((refusal, request))) },
        }
    }

    /// Ends with what `answered` makes of the inner service's answer, or `refused` of a refusal.
    #[inline]
    pub(crate) fn poll<T>(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        prepare: fn(Request<B>, &mut Call) -> R,
        answered: impl FnOnce(Result<S::Response, S::Error>, &mut Call) -> T,
        refused: impl FnOnce(Refusal, Request<B>) -> T,
    ) -> Poll<T> {
        if !matches!(*self, Self::Started { .. })
            && let Err(refusal) = ready!(self.as_mut().poll_start(context, prepare))
        {
            return Poll::Ready(refused(refusal.0, refusal.1));
        }
        let Projection::Started { dispatch, call } = self.project() else {
            unreachable!("it has just started")
        };
        let answer = ready!(call.run(|| dispatch.poll(context)));
        Poll::Ready(answered(answer, call))
    }

    #[inline(never)]
    fn poll_start(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        prepare: fn(Request<B>, &mut Call) -> R,
    ) -> Poll<Result<(), Refused<B>>> {
        Poll::Ready(match self.as_mut().project() {
            Projection::Started { .. } => Ok(()),
            Projection::Refused { refused } => Err(refused.take().expect("polled after completion")),
            Projection::Deferred { deferred, parked } => {
                let decided = ready!(Pin::new(deferred).poll(context));
                let (inner, request) = *parked.take().expect("polled after completion");
                match decided {
                    Err(refusal) => Err(Box::new((refusal, request))),
                    Ok(mut call) => {
                        let dispatch = Dispatch::when_ready(inner, prepare(request, &mut call));
                        self.set(Self::Started { dispatch, call });
                        Ok(())
                    }
                }
            }
        })
    }
}
