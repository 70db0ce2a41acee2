//! What the rules read from a request's head.

use std::borrow::Cow;
use std::time::Duration;

pub(crate) const GRPC_TIMEOUT: &str = "grpc-timeout";
pub(crate) const CONNECT_TIMEOUT: &str = "connect-timeout-ms";
const ENVOY_TIMEOUT: &str = "x-envoy-expected-rq-timeout-ms";

/// The most digits that gRPC and Connect allow a timeout.
const GRPC_DIGITS: usize = 8;
const CONNECT_DIGITS: usize = 10;

/// The parts of a request that the rules read.
pub trait Head {
    /// As in the request line: `"GET"`.
    fn method(&self) -> &str;

    /// The path that the framework routes by, percent-encoded and without the query.
    fn path(&self) -> Cow<'_, str>;

    /// Whether the request came over HTTP/1.0 or HTTP/1.1.
    fn is_http1(&self) -> bool;

    /// Each value of the header `name`, which is given in lower case.
    fn header_values(&self, name: &str) -> impl Iterator<Item = &[u8]>;
}

/// Two values are none: one of them was not the one that a trusted hop set, or that was checked.
pub(crate) fn only_value<'a>(head: &'a impl Head, name: &str) -> Option<&'a [u8]> {
    let mut values = head.header_values(name);
    values.next().filter(|_| values.next().is_none()).map(<[u8]>::trim_ascii)
}

/// How long the caller will wait for its answer: the least that a readable header says.
pub(crate) fn deadline(head: &impl Head) -> Option<Duration> {
    [grpc_timeout(head), milliseconds(head, CONNECT_TIMEOUT), milliseconds(head, ENVOY_TIMEOUT)]
        .into_iter()
        .flatten()
        .min()
}

pub(crate) fn grpc_timeout(head: &impl Head) -> Option<Duration> {
    let (unit, digits) = only_value(head, GRPC_TIMEOUT)?.split_last()?;
    let count = number(digits, GRPC_DIGITS)?;
    match unit {
        b'H' => Some(Duration::from_secs(count * 3600)),
        b'M' => Some(Duration::from_secs(count * 60)),
        b'S' => Some(Duration::from_secs(count)),
        b'm' => Some(Duration::from_millis(count)),
        b'u' => Some(Duration::from_micros(count)),
        b'n' => Some(Duration::from_nanos(count)),
        _ => None,
    }
}

/// Zero is no timeout to Envoy, and no valid one to Connect.
pub(crate) fn milliseconds(head: &impl Head, name: &str) -> Option<Duration> {
    number(only_value(head, name)?, CONNECT_DIGITS).filter(|count| *count > 0).map(Duration::from_millis)
}

fn number(digits: &[u8], most: usize) -> Option<u64> {
    let is_plain = digits.len() <= most && digits.iter().all(u8::is_ascii_digit);
    str::from_utf8(digits).ok().filter(|_| is_plain)?.parse().ok()
}
