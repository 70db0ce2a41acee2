//! The HTTP answer to a rejected request.

use http::{HeaderMap, HeaderValue, Response, StatusCode};

use crate::adapter::Refusal;

pub(crate) fn response<B: Default>(refusal: &Refusal) -> Response<B> {
    let mut response = Response::new(B::default());
    *response.status_mut() =
        StatusCode::from_u16(refusal.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    insert_all(response.headers_mut(), refusal.headers());
    response.extensions_mut().insert(refusal.rejected());
    response
}

pub(crate) fn insert_all(headers: &mut HeaderMap, fields: impl IntoIterator<Item = (&'static str, String)>) {
    for (name, value) in fields {
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
}
