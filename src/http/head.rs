//! The `http` crate's requests, as the shared rules read them.

use std::borrow::Cow;

use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, Version};

use crate::adapter::{self, Decision, Head, Policy};

/// `tidegate-priority`, the header that carries `critical`, `normal` or `bulk` to the next service.
///
/// A server reads it only after [`trust_priority`](super::AdmissionLayer::trust_priority).
pub const PRIORITY_HEADER: HeaderName = HeaderName::from_static(adapter::PRIORITY_HEADER);

impl Head for Parts {
    #[inline]
    fn method(&self) -> &str {
        self.method.as_str()
    }

    fn path(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.uri.path())
    }

    fn is_http1(&self) -> bool {
        self.version < Version::HTTP_2
    }

    fn header_values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }
}

impl Policy<Parts> {
    /// Closures read a request's head alone, so it is taken apart for them and put together again.
    #[inline]
    pub(crate) fn decide<B>(&self, request: Request<B>) -> (Decision, Request<B>) {
        let (head, body) = request.into_parts();
        (self.admit(&head, &head), Request::from_parts(head, body))
    }
}
