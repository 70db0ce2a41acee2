//! Reads a call's outcome from its response, without waiting for a stream to end.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use http::{HeaderMap, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};

use super::status::{OverloadCodes, is_grpc, pushback};
use crate::Class;
use crate::http::Outcome;
use crate::http::outcome::OutcomeRules;

/// A unary reply is one message and the trailers.
const UNARY_FRAMES: usize = 2;

type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

/// A response's body, frame for frame. It reports an overload that shows only in a stream's trailers.
pub struct ResponseBody<B: Body> {
    /// Frames that were read to find the outcome, in order.
    read_ahead: [Polled<B>; UNARY_FRAMES],
    /// `None` once there is no more to read.
    rest: Option<B>,
    awaiting_trailers: Option<Reader>,
}

/// Turns one call's status into its outcome.
pub(crate) struct Reader {
    pub(crate) class: Class,
    pub(crate) codes: OverloadCodes,
    /// The cap on honouring a pushback. Zero on a server, whose own replies ask nothing of it.
    pub(crate) longest_pause: Duration,
}

impl Reader {
    /// The outcome as far as it is known now, and the response to pass on.
    ///
    /// What the body has ready is read here, and not when the peer gets round to it: a slow reader would
    /// otherwise keep the call in flight.
    pub(crate) fn read<B: Body + Unpin>(
        self,
        response: Response<B>,
        rules: &OutcomeRules,
    ) -> (Outcome, Response<ResponseBody<B>>) {
        let mut response = response.map(ResponseBody::unwatched);
        let known = Outcome::stated_in(response.extensions()).or_else(|| self.status(response.headers()));
        let outcome = match known {
            Some(outcome) => outcome,
            None if response.status() == StatusCode::OK && is_grpc(response.headers()) => {
                response.body_mut().find_outcome(self, rules)
            }
            None => rules.of_status(response.status()),
        };
        (outcome, response)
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
        let pause = asked.unwrap_or_default().min(self.longest_pause);
        if !pause.is_zero() {
            self.class.pause_for(pause);
        }
    }
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn empty() -> Self {
        Self { read_ahead: [None, None], rest: None, awaiting_trailers: None }
    }

    pub(crate) fn unwatched(body: B) -> Self {
        Self { rest: Some(body), ..Self::empty() }
    }
}

impl<B: Body + Unpin> ResponseBody<B> {
    fn find_outcome(&mut self, reader: Reader, rules: &OutcomeRules) -> Outcome {
        // Nobody waits here. Whoever reads the body polls it again, with a real waker.
        let cx = &mut Context::from_waker(Waker::noop());
        for index in 0..UNARY_FRAMES {
            let Poll::Ready(polled) = self.poll_rest(cx) else { break };
            self.read_ahead[index] = polled;
            match &self.read_ahead[index] {
                None => return Outcome::Ignore,
                Some(Err(_)) => return rules.on_error,
                Some(Ok(frame)) => {
                    if let Some(trailers) = frame.trailers_ref() {
                        return reader.status(trailers).unwrap_or(Outcome::Ignore);
                    }
                }
            }
        }
        // A stream, and it has started well.
        self.awaiting_trailers = Some(reader);
        Outcome::Success
    }

    fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let polled = ready!(Pin::new(rest).poll_frame(cx));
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
        if let Some(Ok(frame)) = &polled
            && let Some(trailers) = frame.trailers_ref()
            && let Some(reader) = this.awaiting_trailers.take()
            && reader.status(trailers) == Some(Outcome::Overload)
        {
            reader.class.report_overload();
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
        Self::empty()
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
