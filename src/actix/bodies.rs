//! Follows a request's two bodies, to tell the caller's time from the service's.

use std::collections::VecDeque;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::Payload;
use actix_web::error::PayloadError;
use actix_web::web::Bytes;
use futures_core::Stream;

use crate::adapter::{Call, Peer, Piece, Reply};

pub(super) struct Arriving {
    pub read_ahead: VecDeque<Bytes>,
    rest: Payload,
    sender: Peer,
}

impl Arriving {
    pub fn new(rest: Payload) -> Self {
        Self { read_ahead: VecDeque::new(), rest, sender: Peer::default() }
    }

    pub fn read(&mut self, context: &mut Context<'_>) -> Poll<Piece> {
        let ending = match ready!(Pin::new(&mut self.rest).poll_next(context)) {
            Some(Ok(bytes)) => {
                let length = bytes.len();
                self.read_ahead.push_back(bytes);
                return Poll::Ready(Piece::Data(length));
            }
            Some(Err(_)) => Piece::Broken,
            None => Piece::End,
        };
        self.rest = Payload::None;
        Poll::Ready(ending)
    }

    pub fn into_payload(mut self, call: &mut Call) -> Payload {
        if matches!(self.rest, Payload::None) && self.read_ahead.is_empty() {
            return Payload::None;
        }
        self.sender = call.peer();
        Payload::Stream { payload: Box::pin(self) as Pin<Box<dyn Stream<Item = _>>> }
    }
}

impl Stream for Arriving {
    type Item = Result<Bytes, PayloadError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(bytes) = self.read_ahead.pop_front() {
            return Poll::Ready(Some(Ok(bytes)));
        }
        let polled = Pin::new(&mut self.rest).poll_next(context);
        self.sender.set_waiting(matches!(polled, Poll::Pending | Poll::Ready(Some(Err(_)))));
        polled
    }
}

pub(super) struct Leaving {
    pub inner: BoxBody,
    pub reply: Reply,
}

impl MessageBody for Leaving {
    type Error = Box<dyn Error>;

    fn size(&self) -> BodySize {
        self.inner.size()
    }

    fn poll_next(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let Self { inner, reply } = self.get_mut();
        let polled = ready!(reply.poll(|| Pin::new(inner).poll_next(context)));
        match &polled {
            None => reply.end(),
            Some(Err(_)) => reply.fail(),
            Some(Ok(bytes)) => reply.chunk(bytes.len()),
        }
        Poll::Ready(polled)
    }

    /// An outer middleware may take a body that is in memory whole. Dropping the reply then ends the call.
    fn try_into_bytes(self) -> Result<Bytes, Self> {
        let Self { inner, reply } = self;
        inner.try_into_bytes().map_err(|inner| Self { inner, reply })
    }
}
