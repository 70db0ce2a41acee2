//! Reads a rejected request's body away, so that its connection survives.
//!
//! hyper closes an HTTP/1 connection whose body is dropped, and the reset can overtake the response. `h2` charges
//! each small frame to a budget that only reading refunds, and ends the whole connection when that runs out.
//!
//! The answer does not wait for this. The layers take any type of body, so they can read only those that they know.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use bytes::Buf;
use http::header::{CONNECTION, EXPECT};
use http::{HeaderMap, HeaderValue, Request};
use http_body::Body;
use tidegate_bodies::{AxumBody, HyperBody, Known, downcast_mut};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::adapter::Head;
use crate::adapter::head::body_length;

/// The largest message that gRPC servers take by default, and twice what axum takes.
const MOST_BYTES: u64 = 4 << 20;

/// Enough for [`MOST_BYTES`] at 7 Mbit/s.
const LONGEST: Duration = Duration::from_secs(5);

/// How long an HTTP/1 connection stays open past [`MOST_BYTES`], for the sender to notice the answer.
const LINGER: Duration = Duration::from_secs(1);

/// Disposes of `request`. If its connection may not survive that, says so in the `response`'s headers.
pub(crate) fn discard<B>(request: Request<B>, response: &mut HeaderMap) {
    let (head, body) = request.into_parts();
    let (is_http1, length) = (head.is_http1(), body_length(&head));
    if is_http1 && length == Some(0) {
        return;
    }
    // Such a caller sends nothing unless the body is asked for.
    let holds_back = is_http1 && head.headers.contains_key(EXPECT);
    let is_read = !holds_back && read_if_known(&mut Some(body), is_http1);
    if is_http1 && !(is_read && length.is_some_and(|length| length <= MOST_BYTES)) {
        response.insert(CONNECTION, HeaderValue::from_static("close"));
    }
}

fn read_if_known<B>(body: &mut Option<B>, is_http1: bool) -> bool {
    #[cfg(feature = "grpc")]
    if read_if::<B, tidegate_bodies::TonicBody>(body, is_http1) {
        return true;
    }
    read_if::<B, AxumBody>(body, is_http1) || read_if::<B, HyperBody>(body, is_http1)
}

fn read_if<B, K: Known + Body + Send>(body: &mut Option<B>, is_http1: bool) -> bool {
    let Some(body) = downcast_mut::<_, Option<K>>(body).and_then(Option::take) else { return false };
    body.is_end_stream() || Handle::try_current().map(|runtime| runtime.spawn(read(body, is_http1))).is_ok()
}

async fn read(body: impl Body, is_http1: bool) {
    let mut body = pin!(body);
    let is_too_long = async {
        let mut bytes = 0;
        while bytes <= MOST_BYTES {
            let Some(Ok(frame)) = poll_fn(|context| body.as_mut().poll_frame(context)).await else {
                return false;
            };
            bytes += frame.data_ref().map_or(0, |data| data.remaining() as u64);
        }
        true
    };
    // On HTTP/2, data that lies unread would use up the window of the connection's other streams.
    if timeout(LONGEST, is_too_long).await == Ok(true) && is_http1 {
        sleep(LINGER).await;
    }
}
