//! The answer to a refused request, and what becomes of its body.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::{CONNECTION, EXPECT, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body;
use tokio::runtime::Handle;

use super::grpc_status::{self, Codes, DEADLINE_EXCEEDED, is_grpc};
use super::head::declared_length;
use super::request_body::piece;
use crate::adapter::refusal::{RETRY_AFTER_MS, retry_hint_ms};
use crate::adapter::unread::{MOST_BYTES, poll_away};
use crate::adapter::{Head, Piece, Refusal, read_away};

/// How long an HTTP/1 connection stays open past [`MOST_BYTES`], for the sender to notice the answer.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Refused<B> {
    refusal: Refusal,
    /// Set for a gRPC call. A server may have REST routes too, whose callers would take gRPC's 200 for a success.
    grpc_code: Option<u8>,
    unread: Option<Pin<Box<B>>>,
    is_http1: bool,
    /// The body is known to be no longer than [`MOST_BYTES`].
    is_short: bool,
    /// The caller sends nothing unless the body is asked for.
    pub holds_back: bool,
}

impl<B: Body + Send + 'static> Refused<B> {
    pub fn new(refusal: Refusal, head: &Parts, unread: Option<Pin<Box<B>>>, codes: Option<Codes>) -> Self {
        let grpc_code = codes
            .filter(|_| is_grpc(&head.headers))
            .map(|codes| if refusal.is_past_deadline() { DEADLINE_EXCEEDED } else { codes.rejection });
        let is_http1 = head.is_http1();
        let holds_back = is_http1 && unread.is_some() && head.headers.contains_key(EXPECT);
        // An outer layer's wrapper may hide the body's size.
        let length = unread
            .as_ref()
            .and_then(|body| body.size_hint().upper().or_else(|| declared_length(&head.headers)));
        let is_short = length.is_some_and(|length| length <= MOST_BYTES as u64);
        Self { refusal, grpc_code, unread, is_http1, is_short, holds_back }
    }

    /// The answer does not wait for the body.
    pub fn answer<R: Default>(&mut self, context: &mut Context<'_>) -> Response<R> {
        let rejected = self.refusal.rejected();
        let mut response = match self.grpc_code {
            Some(code) => grpc_status::refusal(code, rejected, self.refusal.explains()),
            None => http_refusal(&self.refusal),
        };
        insert_all(response.headers_mut(), self.refusal.explanation());
        if !self.discard(context) && self.is_http1 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.extensions_mut().insert(rejected);
        response
    }

    /// Gives whether all of the body will be read.
    fn discard(&mut self, context: &mut Context<'_>) -> bool {
        let Some(mut body) = self.unread.take() else { return true };
        if self.holds_back {
            return false;
        }
        // A small body has usually come with its head, and needs no task.
        if poll_away(&mut 0, || read(&mut body, context)) == Poll::Ready(false) || body.is_end_stream() {
            return true;
        }
        let is_http1 = self.is_http1;
        let rest = async move {
            if read_away(is_http1, |context| read(&mut body, context)).await && is_http1 {
                tokio::time::sleep(LINGER).await;
            }
        };
        Handle::try_current().map(|runtime| runtime.spawn(rest)).is_ok() && self.is_short
    }
}

fn read<B: Body>(body: &mut Pin<Box<B>>, context: &mut Context<'_>) -> Poll<Piece> {
    body.as_mut().poll_frame(context).map(|polled| piece::<B>(&polled))
}

/// As [`Refusal::headers`], with no text to allocate and parse.
fn http_refusal<R: Default>(refusal: &Refusal) -> Response<R> {
    let mut response = Response::new(R::default());
    *response.status_mut() =
        StatusCode::from_u16(refusal.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    let milliseconds = retry_hint_ms(refusal.rejected().retry_after());
    let seconds = match milliseconds.div_ceil(1000) {
        1 => HeaderValue::from_static("1"),
        seconds => seconds.into(),
    };
    response.headers_mut().insert(RETRY_AFTER, seconds);
    response.headers_mut().insert(const { HeaderName::from_static(RETRY_AFTER_MS) }, milliseconds.into());
    response
}

pub(crate) fn insert_all(headers: &mut HeaderMap, fields: impl IntoIterator<Item = (&'static str, String)>) {
    for (name, value) in fields {
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
}
