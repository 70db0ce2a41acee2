//! A request's body: read ahead while the request waits, and watched once it has started.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use crate::adapter::{Call, Peer, Piece};

pub(super) type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

pin_project! {
    /// A request's body, frame for frame. The time that it waits for its sender is no latency.
    pub struct RequestBody<B: Body> {
        #[pin]
        source: Source<B>,
        sender: Peer,
    }
}

pin_project! {
    #[project = Projection]
    enum Source<B: Body> {
        Direct { #[pin] body: B },
        Held { held: Box<Held<B>> },
    }
}

/// The body of a request that waits, and what has been read of it.
pub(super) struct Held<B: Body> {
    frames: VecDeque<Frame<B::Data>>,
    /// `None` once it has ended.
    pub rest: Option<Pin<Box<B>>>,
}

impl<B: Body> Held<B> {
    pub fn new(body: B) -> Self {
        Self { frames: VecDeque::new(), rest: (!body.is_end_stream()).then(|| Box::pin(body)) }
    }

    pub fn read_ahead(&mut self, context: &mut Context<'_>) -> Poll<Piece> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(Piece::End) };
        let polled = ready!(rest.as_mut().poll_frame(context));
        let piece = piece::<B>(&polled);
        match polled {
            Some(Ok(frame)) => self.frames.push_back(frame),
            _ => self.rest = None,
        }
        Poll::Ready(piece)
    }
}

pub(super) fn piece<B: Body>(polled: &Polled<B>) -> Piece {
    match polled {
        Some(Ok(frame)) => Piece::Data(frame.data_ref().map_or(0, Buf::remaining)),
        Some(Err(_)) => Piece::Broken,
        None => Piece::End,
    }
}

impl<B: Body> RequestBody<B> {
    #[inline]
    pub(super) fn direct(body: B, call: &Call) -> Self {
        let sender = if body.is_end_stream() { Peer::default() } else { call.lazy_peer() };
        Self { source: Source::Direct { body }, sender }
    }

    pub(super) fn held(held: Held<B>, call: &Call) -> Self {
        let sender = if held.rest.is_none() { Peer::default() } else { call.lazy_peer() };
        Self { source: Source::Held { held: Box::new(held) }, sender }
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled<B>> {
        let this = self.project();
        let mut body = match this.source.project() {
            Projection::Direct { body } => body,
            Projection::Held { held } => match (held.frames.pop_front(), &mut held.rest) {
                (None, Some(rest)) => rest.as_mut(),
                (frame, _) => return Poll::Ready(frame.map(Ok)),
            },
        };
        let polled = body.as_mut().poll_frame(context);
        this.sender.set_waiting(match &polled {
            // hyper is pending once more after the last byte, which is not the sender's doing.
            Poll::Pending => !body.is_end_stream(),
            Poll::Ready(frame) => matches!(frame, Some(Err(_))),
        });
        polled
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Direct { body } => body.is_end_stream(),
            Source::Held { held } => {
                held.frames.is_empty() && held.rest.as_deref().is_none_or(B::is_end_stream)
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        let held = match &self.source {
            Source::Direct { body } => return body.size_hint(),
            Source::Held { held } => held,
        };
        let bytes: usize = held.frames.iter().filter_map(Frame::data_ref).map(Buf::remaining).sum();
        let rest = held.rest.as_deref().map_or(SizeHint::with_exact(0), B::size_hint);
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(bytes as u64));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(bytes as u64));
        }
        hint
    }
}

impl<B: Body> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
