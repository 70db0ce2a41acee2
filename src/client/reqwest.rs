//! [`Throttle`] for reqwest's own request and response types.

use std::error::Error;
use std::mem;
use std::task::{Context, Poll};

use http::request::Parts;
use http_body::Body;
use reqwest::{Request, Response, ResponseBuilderExt};
use tower_service::Service;

use super::attempt::Attempt;
use super::{BoxError, BoxFuture, Throttle};

impl<S> Service<Request> for Throttle<S>
where
    S: Service<Request, Response = Response> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
{
    type Response = Response;
    type Error = BoxError;
    type Future = BoxFuture<Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        let length = request.body().map_or(Some(0), |body| body.size_hint().exact());
        let mut head = take_head(&mut request);
        let mut attempt = Attempt::new(&self.settings, &mut head, length);
        let client = self.inner.clone();
        Box::pin(async move {
            attempt.admit(&mut head).await?;
            *request.headers_mut() = head.headers;
            let response = attempt.send(client, request, is_callers_fault).await?;
            // A response that is taken apart loses its URL, and takes one back only from a builder's extensions.
            let (url, ()) = http::Response::builder().url(response.url().clone()).body(())?.into_parts();
            let mut response = attempt.follow(http::Response::from(response));
            response.extensions_mut().extend(url.extensions);
            Ok(response.map(reqwest::Body::wrap).into())
        })
    }
}

/// The view that classifiers take. The headers move into it.
fn take_head(request: &mut Request) -> Parts {
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.method = request.method().clone();
    head.version = request.version();
    // reqwest refuses a URL that is no URI, with its own error.
    head.uri = request.url().as_str().parse().unwrap_or_default();
    head.headers = mem::take(request.headers_mut());
    head
}

/// A bad URL or a redirect loop. It goes by the message, as `reqwest-middleware` passes that on and hides the type.
fn is_callers_fault(error: &(dyn Error + 'static)) -> bool {
    let message = error.to_string();
    ["builder error", "error following redirect"].iter().any(|start| message.starts_with(start))
}
