//! A small POST through a tower service, from the making of the request to the end of the response's body. There is
//! no socket and no runtime.

use std::convert::Infallible;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tower::{Service, service_fn};

use super::work::{NewCaller, callers, drive};

pub type Payload = Full<Bytes>;

const ORDER: &str = r#"{"item":17,"quantity":2}"#;
const RECEIPT: &str = r#"{"order":4711}"#;

fn head() -> Parts {
    let request = Request::post("/checkout")
        .header(HOST, HeaderValue::from_static("shop.example"))
        .header(USER_AGENT, HeaderValue::from_static("shop-app/3.1"))
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .header(CONTENT_LENGTH, HeaderValue::from_static("24"));
    request.body(()).expect("a valid request").into_parts().0
}

/// As a server does, it stops at a body that says it has ended.
async fn read(body: impl Body) {
    let mut body = pin!(body);
    while !body.is_end_stream() && black_box(body.frame().await).is_some() {}
}

/// Reads the request's body, and answers at once with a small one.
pub fn handler<B: Body, R: From<&'static str>>()
-> impl Service<Request<B>, Response = Response<R>, Error = Infallible> + Clone + Sync {
    service_fn(|request: Request<B>| async {
        read(black_box(request).into_body()).await;
        Ok(Response::new(R::from(RECEIPT)))
    })
}

/// Each thread has a clone of the service, as each connection of a server has.
pub fn through<R: Body>(
    service: impl Service<Request<Payload>, Response = Response<R>> + Clone + Sync + 'static,
) -> NewCaller {
    callers(
        move || (service.clone(), head()),
        |(service, head), _| {
            if drive(poll_fn(|context| service.poll_ready(context))).is_err() {
                return false;
            }
            let request = Request::from_parts(head.clone(), Payload::from(ORDER));
            let Ok(response) = drive(service.call(black_box(request))) else { return false };
            let is_success = black_box(&response).status().is_success();
            drive(read(response.into_body()));
            is_success
        },
    )
}
