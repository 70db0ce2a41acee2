//! gRPC's status and pushback, as they stand in headers or trailers.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use crate::adapter::head::has_subtype;
use crate::adapter::refusal::retry_hint_ms;
use crate::http::rejection::insert_all;
use crate::{Error, Outcome, Rejected};

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");

const CANCELLED: u8 = 1;
pub(super) const DEADLINE_EXCEEDED: u8 = 4;
const RESOURCE_EXHAUSTED: u8 = 8;
pub(crate) const UNAVAILABLE: u8 = 14;
const LAST_CODE: u8 = 16;

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    has_subtype(headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes), &["grpc"])
}

/// Checks that a user's code is one of gRPC's failures.
pub(super) fn failure_code(setting: &'static str, code: i32) -> Result<u8, Error> {
    u8::try_from(code)
        .ok()
        .filter(|code| (1..=LAST_CODE).contains(code))
        .ok_or_else(|| Error::invalid(setting, code, "a gRPC status code from 1 to 16"))
}

/// A server's choice of codes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Codes {
    pub overload: OverloadCodes,
    pub rejection: u8,
}

/// The codes that count as overload, one bit each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OverloadCodes(u32);

impl Default for OverloadCodes {
    fn default() -> Self {
        Self(1 << DEADLINE_EXCEEDED | 1 << RESOURCE_EXHAUSTED | 1 << UNAVAILABLE)
    }
}

impl OverloadCodes {
    pub(crate) fn new(codes: impl IntoIterator<Item = impl Into<i32>>) -> Result<Self, Error> {
        let mut bits = 0;
        for code in codes {
            bits |= 1 << failure_code("overload_codes", code.into())?;
        }
        Ok(Self(bits))
    }

    /// The outcome that these headers or trailers give, if they hold a status.
    pub(super) fn outcome(self, headers: &HeaderMap) -> Option<Outcome> {
        let code = headers.get(STATUS)?.to_str().ok().and_then(|code| code.parse::<u8>().ok());
        Some(match code {
            Some(CANCELLED) if is_tonic_timeout(headers) && self.has(DEADLINE_EXCEEDED) => Outcome::Overload,
            Some(0) => Outcome::Success,
            Some(code @ ..=LAST_CODE) if self.has(code) => Outcome::Overload,
            _ => Outcome::Ignored,
        })
    }

    fn has(self, code: u8) -> bool {
        self.0 & 1 << code != 0
    }
}

/// tonic reports its own timeouts as `CANCELLED`, where other servers say `DEADLINE_EXCEEDED`.
fn is_tonic_timeout(headers: &HeaderMap) -> bool {
    headers.get(MESSAGE).is_some_and(|message| message == "Timeout%20expired" || message == "Timeout expired")
}

/// The server's pushback. A negative one forbids a retry of that call, and names no wait.
pub(crate) fn pushback(headers: &HeaderMap) -> Option<Duration> {
    let milliseconds: i32 = headers.get(PUSHBACK)?.to_str().ok()?.trim().parse().ok()?;
    u64::try_from(milliseconds).ok().map(Duration::from_millis)
}

/// A trailers-only refusal. With headers sent before the status, clients would not be allowed to retry.
pub(crate) fn rejection<B: Default>(code: u8, rejected: Rejected) -> Response<B> {
    let mut response = Response::new(B::default());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(STATUS, u16::from(code).into());
    insert_all(headers, [("grpc-message", format!("rejected by admission control: {}", rejected.reason()))]);
    headers.insert(PUSHBACK, retry_hint_ms(rejected.retry_after()).into());
    response.extensions_mut().insert(rejected);
    response
}
