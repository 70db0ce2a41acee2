//! Notices that a caller is streaming, which no header says.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::Request;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::runtime::Handle;

use crate::adapter::{Call, Peer};

/// A message starts with a compression flag and its length as four big-endian bytes.
const PREFIX_BYTES: u8 = 5;

/// How far the first message has come, however it is cut into frames.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FirstMessage {
    Prefix {
        seen: u8,
        length: u32,
    },
    Payload {
        missing: u32,
    },
    Complete,
    /// More came after it.
    Followed,
}

impl FirstMessage {
    const START: Self = Self::Prefix { seen: 0, length: 0 };

    fn after(mut self, mut bytes: &[u8]) -> Self {
        while let Some((&byte, tail)) = bytes.split_first() {
            (self, bytes) = match self {
                // The flag is shifted out by the four bytes behind it.
                Self::Prefix { seen, length } => match (seen + 1, length << 8 | u32::from(byte)) {
                    (PREFIX_BYTES, 0) => (Self::Complete, tail),
                    (PREFIX_BYTES, missing) => (Self::Payload { missing }, tail),
                    (seen, length) => (Self::Prefix { seen, length }, tail),
                },
                Self::Payload { missing } => match bytes.get(missing as usize..) {
                    Some(rest) => (Self::Complete, rest),
                    None => return Self::Payload { missing: missing - bytes.len() as u32 },
                },
                Self::Complete | Self::Followed => return Self::Followed,
            };
        }
        self
    }
}

pin_project! {
    /// A request's body, frame for frame. It ends the call's timing once the caller sends a second message,
    /// or keeps the server waiting for long.
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        first_message: FirstMessage,
        sender: Peer,
    }
}

pub(super) fn watch_request<B>(request: Request<B>, call: &mut Call) -> Request<RequestBody<B>> {
    request.map(|inner| RequestBody { inner, first_message: FirstMessage::START, sender: call.peer() })
}

impl<B: Body<Data: AsRef<[u8]>>> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let polled = this.inner.poll_frame(cx);
        if let Poll::Ready(Some(Ok(frame))) = &polled
            && let Some(data) = frame.data_ref()
        {
            *this.first_message = this.first_message.after(data.as_ref());
        }
        let streams = match this.first_message {
            FirstMessage::Followed => true,
            // The end of a unary call may be just behind, but only a runtime's timer can limit the wait for it.
            FirstMessage::Complete => polled.is_pending() && Handle::try_current().is_err(),
            FirstMessage::Prefix { .. } | FirstMessage::Payload { .. } => false,
        };
        if streams {
            this.sender.set_waiting(false);
            std::mem::take(this.sender).stop_timing();
        } else {
            this.sender.set_waiting(polled.is_pending());
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::FirstMessage;

    #[test]
    fn the_first_message_ends_at_the_same_byte_however_it_is_cut() {
        for length in [0_u32, 1, 300] {
            let message = [&[1][..], &length.to_be_bytes(), &vec![7; length as usize]].concat();
            for size in 1..=message.len() {
                let read = |bytes: &[u8]| bytes.chunks(size).fold(FirstMessage::START, FirstMessage::after);
                assert_eq!(read(&message), FirstMessage::Complete);
                assert_eq!(read(&[&message[..], &[0]].concat()), FirstMessage::Followed);
                let short = read(&message[..message.len() - 1]);
                assert!(matches!(short, FirstMessage::Prefix { .. } | FirstMessage::Payload { .. }));
            }
        }
    }
}
