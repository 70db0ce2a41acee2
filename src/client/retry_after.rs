//! Reading how long a downstream asks its callers to stay away.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::adapter::refusal::RETRY_AFTER_MS;
use crate::http::grpc_status::PUSHBACK;

/// How long a response asks its caller to wait, with no cap: the first readable one of
/// `grpc-retry-pushback-ms`, `retry-after-ms` and `Retry-After`.
///
/// A date is measured from the response's own `Date`, if it has one, as the two machines' clocks may differ.
/// One in the past gives zero. An unreadable or negative value gives `None`.
///
/// ```
/// let mut headers = http::HeaderMap::new();
/// headers.insert("retry-after", 3.into());
/// assert_eq!(tidegate::client::retry_after(&headers), Some(std::time::Duration::from_secs(3)));
/// ```
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    pushback(headers).or_else(|| number_of(1e-3, text(RETRY_AFTER_MS)?)).or_else(|| {
        let value = text(RETRY_AFTER.as_str())?;
        number_of(1.0, value).or_else(|| until_date(value, headers))
    })
}

/// A negative pushback forbids a retry of that call, and names no wait.
fn pushback(headers: &HeaderMap) -> Option<Duration> {
    let milliseconds: i32 = headers.get(PUSHBACK)?.to_str().ok()?.trim().parse().ok()?;
    u64::try_from(milliseconds).ok().map(Duration::from_millis)
}

/// The standard has whole seconds only, but some servers send a fraction.
fn number_of(unit_seconds: f64, value: &str) -> Option<Duration> {
    if !value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    Some(Duration::try_from_secs_f64(value.parse::<f64>().ok()? * unit_seconds).unwrap_or(Duration::MAX))
}

fn until_date(value: &str, headers: &HeaderMap) -> Option<Duration> {
    let until = httpdate::parse_http_date(value).ok()?;
    let sent = headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    Some(until.duration_since(sent.unwrap_or_else(SystemTime::now)).unwrap_or_default())
}
