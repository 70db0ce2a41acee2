//! actix-web's request, as the shared rules read it.

use std::borrow::Cow;

use actix_web::dev::ServiceRequest;
use actix_web::http::Version;
use actix_web::http::header::HeaderValue;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::adapter::Head;

/// What a client must encode in a path, besides all that is not ASCII.
const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'?').add(b'#').add(b'{').add(b'}').add(b'"');

pub(super) struct HeadOf<'a>(pub &'a ServiceRequest);

impl Head for HeadOf<'_> {
    fn method(&self) -> &str {
        self.0.method().as_str()
    }

    /// actix-web routes by the decoded path, so `/%65xport` must meet the rule for `/export`.
    fn path(&self) -> Cow<'_, str> {
        utf8_percent_encode(self.0.match_info().as_str(), ENCODED).into()
    }

    fn is_http1(&self) -> bool {
        self.0.version() < Version::HTTP_2
    }

    fn header_values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.0.headers().get_all(name).map(HeaderValue::as_bytes)
    }
}
