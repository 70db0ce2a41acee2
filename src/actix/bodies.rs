//! Follows the bodies of an admitted request, to tell the caller's time from the service's.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest};
use actix_web::error::PayloadError;
use actix_web::web::Bytes;
use futures_core::Stream;

use crate::Outcome;
use crate::adapter::{Call, Peer};

pub(super) fn watch_request(request: &mut ServiceRequest, call: &mut Call) {
    let payload = match request.take_payload() {
        Payload::None => Payload::None,
        inner => Payload::Stream {
            payload: Box::pin(Arriving { inner, sender: call.peer() }) as Pin<Box<dyn Stream<Item = _>>>,
        },
    };
    request.set_payload(payload);
}

/// Hands `call` to the response's body, unless there is nothing to wait for.
pub(super) fn time_response(inner: BoxBody, mut call: Call) -> BoxBody {
    if inner.size().is_eof() {
        call.finish(Outcome::Success);
        return inner;
    }
    let mut reader = call.peer();
    reader.set_waiting(true);
    BoxBody::new(Leaving { inner, reader, call })
}

struct Arriving {
    inner: Payload,
    sender: Peer,
}

impl Stream for Arriving {
    type Item = Result<Bytes, PayloadError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let polled = Pin::new(&mut self.inner).poll_next(context);
        self.sender.set_waiting(matches!(polled, Poll::Pending | Poll::Ready(Some(Err(_)))));
        polled
    }
}

struct Leaving {
    inner: BoxBody,
    reader: Peer,
    call: Call,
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
        let Self { inner, reader, call } = self.get_mut();
        reader.set_waiting(false);
        let polled = ready!(call.run(|| Pin::new(inner).poll_next(context)));
        match &polled {
            None => call.finish(Outcome::Success),
            Some(Err(_)) => call.finish(call.outcome_of_error()),
            Some(Ok(_)) => reader.set_waiting(true),
        }
        Poll::Ready(polled)
    }
}
