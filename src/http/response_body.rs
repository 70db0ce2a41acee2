//! A response's body, which holds its request's place until it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Buf;
use http::{Extensions, HeaderMap, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::grpc_status::{OverloadCodes, is_grpc};
use super::head::declared_length;
use super::request_body::Polled;
use crate::adapter::{Call, Reply};
use crate::{Outcome, Rejected};

/// Hears a call's outcome, with the headers or trailers that gave it.
pub(crate) type Listener = Box<dyn FnOnce(Outcome, &HeaderMap) + Send + Sync>;

pin_project! {
    /// A response's body, frame for frame. Its request is in flight until it ends or is dropped.
    ///
    /// A refusal has the default one, which is empty.
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        reply: Reply,
        // Set for a gRPC call whose status is to come in the trailers.
        codes: Option<OverloadCodes>,
        listener: Option<Listener>,
    }
}

impl<B: Body> ResponseBody<B> {
    /// Hands `call` to the response's body. With `codes`, a gRPC status is the outcome.
    #[inline(always)]
    pub(crate) fn follow(
        response: Response<B>,
        call: &mut Call,
        mut codes: Option<OverloadCodes>,
        mut listener: Option<Listener>,
    ) -> Response<Self> {
        let (status, headers, body) = (response.status(), response.headers(), response.body());
        let stated = stated_in(response.extensions()).or_else(|| codes?.outcome(headers));
        codes = codes.filter(|_| stated.is_none() && status == StatusCode::OK && is_grpc(headers));
        let outcome = stated.unwrap_or_else(|| call.outcome_of(status.as_u16()));
        if let Some(listener) = listener.take_if(|_| codes.is_none()) {
            listener(outcome, headers);
        }
        let length = if body.is_end_stream() { Some(0) } else { body.size_hint().exact() };
        // Trailers follow the last byte.
        let mut reply = mem::take(call).reply(status.as_u16(), outcome, length.filter(|_| codes.is_none()));
        if length.is_none()
            && codes.is_none()
            && let Some(length) = declared_length(headers)
        {
            reply.expect(length);
        }
        response.map(|inner| Self { inner: Some(inner), reply, codes, listener })
    }

    /// For a reader that may keep even a small body unread.
    #[cfg(feature = "client")]
    pub(crate) fn await_reader(&mut self) {
        self.reply.await_reader();
    }
}

/// The outcome that a response carries with it, whatever its status.
#[inline]
fn stated_in(extensions: &Extensions) -> Option<Outcome> {
    if extensions.is_empty() {
        return None;
    }
    // An inner layer's refusal, taken for overload, would feed itself.
    extensions.get().copied().or_else(|| extensions.get::<Rejected>().map(|_| Outcome::Ignored))
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled<B>> {
        let this = self.project();
        let Some(mut inner) = this.inner.as_pin_mut() else { return Poll::Ready(None) };
        let polled = ready!(this.reply.poll(|| inner.as_mut().poll_frame(context)));
        let frame = polled.as_ref().and_then(|frame| frame.as_ref().ok());
        match (frame.and_then(Frame::data_ref), *this.codes) {
            _ if matches!(polled, Some(Err(_))) => this.reply.fail(),
            (Some(data), _) if !inner.is_end_stream() => this.reply.chunk(data.remaining()),
            (_, None) => this.reply.end(),
            (_, Some(codes)) => {
                let trailers = frame.and_then(Frame::trailers_ref);
                let outcome =
                    trailers.and_then(|trailers| codes.outcome(trailers)).unwrap_or(Outcome::Ignored);
                if let Some((listener, trailers)) = this.listener.take().zip(trailers) {
                    listener(outcome, trailers);
                }
                this.reply.end_as(outcome);
            }
        }
        Poll::Ready(polled)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, reply: Reply::default(), codes: None, listener: None }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
