//! What the rules read from a request's head.

use std::borrow::Cow;
use std::time::Duration;

/// In bytes. More than this takes over 80 ms at 100 Mbit/s, which would drown a handler's own time.
const LARGEST_TIMED_BODY: u64 = 1 << 20;

/// Media subtypes that some clients send without a length, however small the document is.
const DOCUMENT_SUBTYPES: [&str; 6] =
    ["json", "xml", "x-www-form-urlencoded", "protobuf", "x-protobuf", "grpc"];

pub(crate) const DEADLINE_HEADER: &str = "grpc-timeout";

/// gRPC's limit on the digits of a timeout.
const DEADLINE_DIGITS: usize = 8;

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

/// Whether a request that a server received is an upload, which lasts as long as its sender likes.
#[inline]
pub(super) fn is_incoming_upload(head: &impl Head) -> bool {
    matches!(head.method(), "POST" | "PUT" | "PATCH") && is_upload(body_length(head), head)
}

/// `None` when the head does not tell.
pub(crate) fn body_length(head: &impl Head) -> Option<u64> {
    match head.header_values("content-length").next() {
        Some(length) => str::from_utf8(length).ok()?.parse().ok(),
        // HTTP/1 marks a body of unknown length. From HTTP/2 on, any request may have one.
        None if head.is_http1() && head.header_values("transfer-encoding").next().is_none() => Some(0),
        None => None,
    }
}

/// Whether a body of this `length` in bytes, if known, is an upload.
pub(crate) fn is_upload(length: Option<u64>, head: &impl Head) -> bool {
    match length {
        Some(length) => length > LARGEST_TIMED_BODY,
        None => !has_subtype(head.header_values("content-type").next(), &DOCUMENT_SUBTYPES),
    }
}

/// Whether the media subtype, or a part of it such as `json` in `ld+json`, is one of `names`.
pub(crate) fn has_subtype(content_type: Option<&[u8]>, names: &[&str]) -> bool {
    let content_type = content_type.and_then(|value| str::from_utf8(value).ok());
    let subtype = content_type.and_then(|value| value.split(';').next()?.split_once('/'));
    subtype.is_some_and(|(_, subtype)| {
        subtype.split('+').any(|part| names.iter().any(|name| part.trim().eq_ignore_ascii_case(name)))
    })
}

/// How long the caller will wait for its answer, if it says so in a way that can be read.
pub(crate) fn deadline(head: &impl Head) -> Option<Duration> {
    let (unit, digits) = only_value(head, DEADLINE_HEADER)?.split_last()?;
    if digits.len() > DEADLINE_DIGITS || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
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
