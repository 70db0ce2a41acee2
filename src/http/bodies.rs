//! Follows the bodies of an admitted request, to tell the caller's time from the service's.
//!
//! The layer keeps the body types, so this works on the one that can wrap another: axum's.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use http_body::{Body, Frame, SizeHint};
use tidegate_bodies::{AxumBody, AxumError, downcast_mut};

use crate::Outcome;
use crate::adapter::{Call, Peer};

type Polled = Poll<Option<Result<Frame<Bytes>, AxumError>>>;

/// Whether there is nothing to watch. A `GET` is taken at its word if its body is of an unknown type.
#[inline]
pub(super) fn has_no_body<B>(request: &mut Request<B>) -> bool {
    request.method() == Method::GET
        && downcast_mut::<B, AxumBody>(request.body_mut()).is_none_or(|body| body.is_end_stream())
}

#[inline]
pub(super) fn watch_request<B>(mut request: Request<B>, call: &mut Call) -> Request<B> {
    if let Some(body) = downcast_mut::<B, AxumBody>(request.body_mut()) {
        if call.is_guarded() && !body.is_end_stream() {
            *body = AxumBody::new(Arriving { inner: mem::take(body), sender: call.peer() });
        }
    } else if request.method() != Method::GET {
        call.note_unseen_body();
    }
    request
}

/// Hands `call` to the response's body, unless there is nothing to wait for.
pub(super) fn time_response<B>(response: &mut Response<B>, call: &mut Call) {
    let length = response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    match downcast_mut::<B, AxumBody>(response.body_mut()) {
        Some(body) if !body.is_end_stream() => {
            let mut call = mem::take(call);
            let mut reader = call.peer();
            reader.set_waiting(true);
            let unsent = length.or(body.size_hint().exact()).unwrap_or(u64::MAX);
            *body = AxumBody::new(Leaving { inner: mem::take(body), unsent, reader, call });
        }
        _ => call.finish(Outcome::Success),
    }
}

struct Arriving {
    inner: AxumBody,
    sender: Peer,
}

impl Body for Arriving {
    type Data = Bytes;
    type Error = AxumError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let polled = Pin::new(&mut self.inner).poll_frame(context);
        let is_waiting = match &polled {
            // hyper is pending once more after the last byte, which is not the sender's doing.
            Poll::Pending => !self.inner.is_end_stream(),
            Poll::Ready(frame) => matches!(frame, Some(Err(_))),
        };
        self.sender.set_waiting(is_waiting);
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

struct Leaving {
    inner: AxumBody,
    /// A server stops polling a body once it has its declared length.
    unsent: u64,
    reader: Peer,
    call: Call,
}

impl Body for Leaving {
    type Data = Bytes;
    type Error = AxumError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Self { inner, unsent, reader, call } = self.get_mut();
        reader.set_waiting(false);
        let polled = ready!(call.run(|| Pin::new(&mut *inner).poll_frame(context)));
        match &polled {
            None => call.finish(Outcome::Success),
            Some(Err(_)) => call.finish(call.outcome_of_error()),
            Some(Ok(frame)) => {
                *unsent = frame.data_ref().map_or(0, |data| unsent.saturating_sub(data.len() as u64));
                if *unsent == 0 || inner.is_end_stream() {
                    call.finish(Outcome::Success);
                } else {
                    reader.set_waiting(true);
                }
            }
        }
        Poll::Ready(polled)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
