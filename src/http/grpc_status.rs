//! gRPC's status and pushback, as they stand in headers or trailers.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use crate::adapter::refusal::retry_hint_ms;
use crate::{Error, Outcome, Rejected};

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub(crate) const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");

const REFUSED: &str = "rejected by admission control";

const CANCELLED: u8 = 1;
pub(super) const DEADLINE_EXCEEDED: u8 = 4;
pub(crate) const UNAVAILABLE: u8 = 14;
const LAST_CODE: u8 = 16;

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    has_subtype(headers, &["grpc"])
}

/// Whether the media subtype, or a part of it such as `json` in `ld+json`, is one of `names`.
pub(crate) fn has_subtype(headers: &HeaderMap, names: &[&str]) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let subtype = content_type.and_then(|value| value.split(';').next()?.split_once('/'));
    subtype.is_some_and(|(_, subtype)| {
        subtype.split('+').any(|part| names.iter().any(|name| part.trim().eq_ignore_ascii_case(name)))
    })
}

/// A server that refuses these is taken out of service or restarted, just when it is needed most.
pub(super) fn is_health_check(path: &str) -> bool {
    matches!(path.strip_prefix("/grpc.health.v1.Health/"), Some("Check" | "List" | "Watch"))
}

/// Checks that a user's code is one of gRPC's failures.
pub(crate) fn failure_code(setting: &'static str, code: i32) -> Result<u8, Error> {
    u8::try_from(code)
        .ok()
        .filter(|code| (1..=LAST_CODE).contains(code))
        .ok_or_else(|| Error::invalid(setting, code, "a gRPC status code from 1 to 16"))
}

/// A server's choice of codes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Codes {
    pub overload: OverloadCodes,
    pub rejection: u8,
}

/// The codes that count as overload, one bit each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OverloadCodes(u32);

impl OverloadCodes {
    /// A server's own `RESOURCE_EXHAUSTED` is about one caller's quota, or the size of one message.
    pub(crate) const SERVER: Self = Self(1 << DEADLINE_EXCEEDED | 1 << UNAVAILABLE);
    /// With `RESOURCE_EXHAUSTED`, which is 8.
    #[cfg(feature = "client")]
    pub(crate) const CLIENT: Self = Self(Self::SERVER.0 | 1 << 8);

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

/// A trailers-only refusal. With headers sent before the status, clients would not be allowed to retry.
pub(crate) fn refusal<B: Default>(code: u8, rejected: Rejected, explain: bool) -> Response<B> {
    let mut response = Response::new(B::default());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(STATUS, u16::from(code).into());
    let explained = explain.then(|| format!("{REFUSED}: {}", rejected.reason()).try_into().ok());
    headers.insert(MESSAGE, explained.flatten().unwrap_or(HeaderValue::from_static(REFUSED)));
    headers.insert(PUSHBACK, retry_hint_ms(rejected.retry_after()).into());
    response
}
