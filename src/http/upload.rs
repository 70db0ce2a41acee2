//! Tells an upload, which lasts as long as its sender likes, from a request that is there at once.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, Method, Request, Version};

/// In bytes. More than this takes over 80 ms at 100 Mbit/s, which would drown a handler's own time.
const LARGEST_TIMED_BODY: u64 = 1 << 20;

/// Media subtypes that some clients send without a length, however small the document is.
const DOCUMENT_SUBTYPES: [&str; 6] =
    ["json", "xml", "x-www-form-urlencoded", "protobuf", "x-protobuf", "grpc"];

/// Whether a request that a server received is an upload.
#[inline]
pub(super) fn is_incoming_upload<B>(request: &Request<B>) -> bool {
    if !matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH) {
        return false;
    }
    let headers = request.headers();
    let length = match headers.get(CONTENT_LENGTH) {
        Some(length) => length.to_str().ok().and_then(|length| length.parse().ok()),
        // HTTP/1 marks a body of unknown length. From HTTP/2 on, any request may have one.
        None if request.version() < Version::HTTP_2 && !headers.contains_key(TRANSFER_ENCODING) => Some(0),
        None => None,
    };
    is_upload(length, headers)
}

/// Whether a body of this `length` in bytes, if known, is an upload.
pub(crate) fn is_upload(length: Option<u64>, headers: &HeaderMap) -> bool {
    match length {
        Some(length) => length > LARGEST_TIMED_BODY,
        None => !has_subtype(headers, &DOCUMENT_SUBTYPES),
    }
}

/// Whether the media subtype, or a part of it such as `json` in `ld+json`, is one of `names`.
pub(crate) fn has_subtype(headers: &HeaderMap, names: &[&str]) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let subtype = content_type.and_then(|value| value.split(';').next()?.split_once('/'));
    subtype.is_some_and(|(_, subtype)| {
        subtype.split('+').any(|part| names.iter().any(|name| part.trim().eq_ignore_ascii_case(name)))
    })
}
