//! Reads a fuzzer's bytes as a message: header lines, a blank line, trailer lines, a blank line, a body.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream::{self, Iter};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Frame;
use http_body_util::StreamBody;

/// Every header that a layer reads.
const NAMES: [&str; 9] = [
    "content-length",
    "content-type",
    "date",
    "grpc-retry-pushback-ms",
    "grpc-status",
    "retry-after",
    "retry-after-ms",
    "tidegate-priority",
    "transfer-encoding",
];

/// Far below the number at which a `HeaderMap` is full.
const MOST_FIELDS: usize = 100;

pub(super) type Body = StreamBody<Iter<std::vec::IntoIter<Result<Frame<Bytes>, Infallible>>>>;

#[derive(Clone)]
pub(super) struct Message {
    pub(super) headers: HeaderMap,
    pub(super) trailers: HeaderMap,
    /// One frame for each line.
    frames: Vec<Bytes>,
}

impl Message {
    pub(super) fn read(input: &[u8]) -> Self {
        let mut lines = input.split(|&byte| byte == b'\n');
        let (headers, trailers) = (fields(&mut lines), fields(&mut lines));
        Self { headers, trailers, frames: lines.map(Bytes::copy_from_slice).collect() }
    }

    pub(super) fn body(&self) -> Body {
        let frames =
            self.frames.iter().cloned().map(Frame::data).chain([Frame::trailers(self.trailers.clone())]);
        StreamBody::new(stream::iter(frames.map(Ok).collect::<Vec<_>>()))
    }

    pub(super) fn request(&self, version: Version) -> Request<Body> {
        let mut request = Request::builder().method(Method::POST).version(version).body(self.body()).unwrap();
        *request.headers_mut() = self.headers.clone();
        request
    }

    pub(super) fn response(&self, status: StatusCode) -> Response<Body> {
        let mut response = Response::builder().status(status).body(self.body()).unwrap();
        *response.headers_mut() = self.headers.clone();
        response
    }
}

/// A line that starts with none of the names picks one by its first byte, so that no line is wasted.
fn fields<'a>(lines: &mut impl Iterator<Item = &'a [u8]>) -> HeaderMap {
    let mut fields = HeaderMap::new();
    for (line, rest) in lines.map_while(|line| Some((line, line.get(1..)?))).take(MOST_FIELDS) {
        let named =
            |name: &'static str| Some((name, line.strip_prefix(name.as_bytes())?.strip_prefix(b": ")?));
        let picked = (NAMES[usize::from(line[0]) % NAMES.len()], rest);
        let (name, value) = NAMES.into_iter().find_map(named).unwrap_or(picked);
        if let Ok(value) = HeaderValue::from_bytes(value) {
            fields.append(name, value);
        }
    }
    fields
}
