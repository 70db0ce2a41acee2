//! Reads a call's outcome from its response, without waiting for a stream to end.

use std::fmt;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use http::{HeaderMap, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};

use super::status::{OverloadCodes, is_grpc, pushback};
use crate::adapter::{Call, Peer};
use crate::http::stated_in;
use crate::{Class, Outcome};

/// A unary reply is one message and the trailers.
const UNARY_FRAMES: usize = 2;

type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

/// A response's body, frame for frame. It reports an overload that shows only in a stream's trailers.
pub struct ResponseBody<B: Body> {
    /// Frames that were read to find the outcome, in order.
    read_ahead: [Polled<B>; UNARY_FRAMES],
    /// `None` once there is no more to read.
    rest: Option<B>,
    stream: Option<Box<Stream>>,
}

/// A call whose status is still to come.
struct Stream {
    reader: Reader,
    /// Watches only if the call is timed until its body ends.
    peer: Peer,
    call: Call,
}

/// Turns one call's status into its outcome.
pub(crate) struct Reader {
    pub(crate) codes: OverloadCodes,
    /// The class that a pushback pauses, and for how long at most. A server's own replies ask nothing of it.
    pub(crate) paused: Option<(Class, Duration)>,
}

impl Reader {
    /// Ends `call` if the outcome is known, or else hands it to the body. Gives the outcome so far.
    ///
    /// What the body has ready is read here, and not when the peer gets round to it: a slow reader would
    /// otherwise keep the call in flight.
    pub(crate) fn read<B: Body + Unpin>(
        &self,
        response: Response<B>,
        call: &mut Call,
    ) -> (Outcome, Response<ResponseBody<B>>) {
        let mut response = response.map(ResponseBody::unwatched);
        let outcome = match stated_in(response.extensions()).or_else(|| self.status(response.headers())) {
            Some(outcome) => outcome,
            None if response.status() == StatusCode::OK && is_grpc(response.headers()) => {
                let Some(outcome) = response.body_mut().read_ahead(self, call) else {
                    response.body_mut().stream = Some(Box::new(self.follow(mem::take(call))));
                    return (Outcome::Success, response);
                };
                outcome
            }
            None => call.outcome_of(response.status().as_u16()),
        };
        call.finish(outcome);
        (outcome, response)
    }

    fn follow(&self, mut call: Call) -> Stream {
        let mut peer = Peer::default();
        if call.times_body() {
            peer = call.peer();
            peer.set_waiting(true);
        } else {
            call.start_streaming();
        }
        Stream { reader: Self { codes: self.codes, paused: self.paused.clone() }, peer, call }
    }

    /// The outcome that the body's next `polled` frame gives, if it is the last.
    fn ending<B: Body>(&self, polled: &Polled<B>, call: &Call) -> Option<Outcome> {
        match polled {
            None => Some(Outcome::Ignored),
            Some(Err(_)) => Some(call.outcome_of_error()),
            Some(Ok(frame)) => Some(self.status(frame.trailers_ref()?).unwrap_or(Outcome::Ignored)),
        }
    }

    fn status(&self, headers: &HeaderMap) -> Option<Outcome> {
        let outcome = self.codes.outcome(headers)?;
        if outcome == Outcome::Overload {
            self.pause(pushback(headers));
        }
        Some(outcome)
    }

    /// Holds the class back for as long as the downstream asked, within the cap.
    pub(crate) fn pause(&self, asked: Option<Duration>) {
        if let (Some((class, longest)), Some(asked)) = (&self.paused, asked)
            && !asked.min(*longest).is_zero()
        {
            class.pause_for(asked.min(*longest));
        }
    }
}

impl<B: Body> ResponseBody<B> {
    pub(crate) fn unwatched(body: B) -> Self {
        Self { rest: Some(body), ..Self::default() }
    }
}

impl<B: Body + Unpin> ResponseBody<B> {
    /// `None` for a stream.
    fn read_ahead(&mut self, reader: &Reader, call: &Call) -> Option<Outcome> {
        // Nobody waits here. Whoever reads the body polls it again, with a real waker.
        let cx = &mut Context::from_waker(Waker::noop());
        for index in 0..UNARY_FRAMES {
            let Poll::Ready(polled) = self.poll_rest(cx) else { break };
            let ending = reader.ending::<B>(&polled, call);
            self.read_ahead[index] = polled;
            if ending.is_some() {
                return ending;
            }
        }
        None
    }

    fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let polled = ready!(match &mut self.stream {
            Some(stream) if stream.call.times_body() => {
                stream.peer.set_waiting(false);
                stream.call.run(|| Pin::new(rest).poll_frame(cx))
            }
            _ => Pin::new(rest).poll_frame(cx),
        });
        if polled.is_none() {
            self.rest = None;
        }
        Poll::Ready(polled)
    }
}

// Frames are only ever moved, never pinned.
impl<B: Body + Unpin> Unpin for ResponseBody<B> {}

impl<B: Body + Unpin> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let this = self.get_mut();
        if let Some(frame) = this.read_ahead.iter_mut().find_map(Option::take) {
            return Poll::Ready(Some(frame));
        }
        let polled = ready!(this.poll_rest(cx));
        if let Some(stream) = &mut this.stream {
            match stream.reader.ending::<B>(&polled, &stream.call) {
                None => stream.peer.set_waiting(true),
                // Long after a stream began, a broken connection says little about load.
                Some(_) if matches!(polled, Some(Err(_))) && !stream.call.times_body() => {}
                Some(outcome) => stream.call.finish(outcome),
            }
        }
        Poll::Ready(polled)
    }

    fn is_end_stream(&self) -> bool {
        self.read_ahead.iter().all(Option::is_none) && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        if self.read_ahead.iter().any(Option::is_some) {
            return SizeHint::default();
        }
        self.rest.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}

impl<B: Body> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { read_ahead: [None, None], rest: None, stream: None }
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
