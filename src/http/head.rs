//! The `http` crate's requests, as the shared rules read them.

use std::borrow::Cow;

use http::header::CONTENT_LENGTH;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Version};

use crate::adapter::Head;

impl Head for Parts {
    #[inline]
    fn method(&self) -> &str {
        self.method.as_str()
    }

    #[inline]
    fn path(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.uri.path())
    }

    #[inline]
    fn is_http1(&self) -> bool {
        self.version < Version::HTTP_2
    }

    fn header_values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        // Most that are asked for are absent. A look at each name tells that sooner than parsing and hashing does.
        let key = self.headers.keys().find(|key| key.as_str() == name);
        key.into_iter().flat_map(|key| self.headers.get_all(key)).map(HeaderValue::as_bytes)
    }
}

pub(super) fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
