use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::grpc::status::pushback;

/// How long a response asks its caller to wait, with no cap: `grpc-retry-pushback-ms`, or else `Retry-After`.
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
    pushback(headers).or_else(|| {
        let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        seconds(value).or_else(|| until_date(value, headers))
    })
}

/// The standard has whole seconds only, but some servers send a fraction.
fn seconds(value: &str) -> Option<Duration> {
    if !value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    Some(Duration::try_from_secs_f64(value.parse().ok()?).unwrap_or(Duration::MAX))
}

fn until_date(value: &str, headers: &HeaderMap) -> Option<Duration> {
    let until = httpdate::parse_http_date(value).ok()?;
    let sent = headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    Some(until.duration_since(sent.unwrap_or_else(SystemTime::now)).unwrap_or_default())
}
