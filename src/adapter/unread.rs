//! Reads a refused request's body away, so that its connection survives.
//!
//! A server closes an HTTP/1 connection whose body is dropped, and the reset can overtake the response. `h2` charges
//! each small frame to a budget that only reading refunds, and ends the whole connection when that runs out.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::timeout;

/// The most of one body that is read ahead or away: the largest message that gRPC servers take by default, and
/// twice what axum takes.
pub(crate) const MOST_BYTES: usize = 4 << 20;

/// Enough for [`MOST_BYTES`] at 7 Mbit/s.
const LONGEST_ON_HTTP1: Duration = Duration::from_secs(5);

/// Long enough for the frames that follow a head. A body that is kept any longer keeps its stream from other
/// requests, and HTTP/2 can reset that one stream.
const LONGEST_ON_HTTP2: Duration = Duration::from_millis(100);

/// What one poll of a request's body gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// This many bytes. Trailers count as none.
    Data(usize),
    /// The body is complete.
    End,
    /// An error, as when the caller has gone.
    Broken,
}

/// Polls a refused request's body with `read` until it ends: for 4 MiB at most, and for 5 s on HTTP/1 or 100 ms on
/// HTTP/2. Gives whether the body was too long. It needs tokio's timer.
pub async fn read_away(is_http1: bool, mut read: impl FnMut(&mut Context<'_>) -> Poll<Piece>) -> bool {
    let mut bytes = 0;
    let longest = if is_http1 { LONGEST_ON_HTTP1 } else { LONGEST_ON_HTTP2 };
    timeout(longest, poll_fn(|context| poll_away(&mut bytes, || read(context)))).await == Ok(true)
}

/// Ready at the body's end, or with `true` once it is too long.
pub(crate) fn poll_away(bytes: &mut usize, mut read: impl FnMut() -> Poll<Piece>) -> Poll<bool> {
    while *bytes <= MOST_BYTES {
        let Piece::Data(length) = ready!(read()) else { return Poll::Ready(false) };
        *bytes += length.max(1);
    }
    Poll::Ready(true)
}
