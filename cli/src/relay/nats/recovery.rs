//! Reads stored events through the API, which sends their headers as base64, so that any can be received.

use std::ops::RangeInclusive;
use std::time::Duration;

use async_nats::{HeaderName, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::source::Source;

/// Without the right to read stored events no answer comes, and the type must not wait long for that.
const READ_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Stored {
    pub sequence: u64,
    pub time: Timestamp,
    /// Why a delivery of it breaks the connection.
    pub flaw: Option<&'static str>,
}

#[derive(Deserialize)]
struct Found {
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    seq: u64,
    time: String,
    hdrs: Option<String>,
}

/// The subject's first event in `range`. `Err` if the server does not say.
pub async fn first_in(
    source: &Source,
    subject: &str,
    range: RangeInclusive<u64>,
) -> Result<Option<Stored>, ()> {
    if range.is_empty() {
        return Ok(None);
    }
    let api = format!("STREAM.MSG.GET.{}", source.settings().stream);
    let request = json!({ "seq": range.start(), "next_by_subj": subject });
    match timeout(READ_TIMEOUT, source.request::<Found>(api, "", &request)).await {
        Ok(Ok(Ok(Found { message }))) if range.contains(&message.seq) => {
            let headers = BASE64_STANDARD.decode(message.hdrs.unwrap_or_default()).map_err(drop)?;
            let time = message.time.parse().map_err(drop)?;
            Ok(Some(Stored { sequence: message.seq, time, flaw: flaw(subject, &headers) }))
        }
        Ok(Ok(Ok(_))) => Ok(None),
        Ok(Ok(Err(error))) if error.code() == 404 => Ok(None),
        _ => Err(()),
    }
}

/// What `async-nats` takes for a broken connection, and the server stores all the same.
fn flaw(subject: &str, headers: &[u8]) -> Option<&'static str> {
    if headers.is_empty() {
        return None;
    }
    if subject.contains(char::is_whitespace) {
        return Some("headers, and a subject with a kind of space in it");
    }
    let Ok(text) = str::from_utf8(headers) else { return Some("a header that is not UTF-8") };
    let mut lines = text.lines();
    let status = lines.next().and_then(|first| first.strip_prefix("NATS/1.0")).map(str::trim);
    let code = status.map(|status| status.split(' ').next().unwrap_or_default().trim());
    if !code.is_some_and(|code| code.is_empty() || code.parse::<StatusCode>().is_ok()) {
        return Some("headers that do not start with NATS/1.0 and a valid status");
    }
    let mut follows_header = false;
    for line in lines {
        let continues = follows_header && line.starts_with(char::is_whitespace);
        let is_named = || line.split_once(':').is_some_and(|(name, _)| name.parse::<HeaderName>().is_ok());
        if !line.is_empty() && !continues && !is_named() {
            return Some("a header without a name of visible ASCII and a colon");
        }
        follows_header = !line.is_empty();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::flaw;

    #[test]
    fn only_headers_that_the_client_cannot_parse_are_flawed() {
        for (headers, named) in [
            (&b""[..], None),
            (b"NATS/1.0\r\nCity: K\xc3\xb6ln\r\nLong: a\r\n b\r\nEmpty:\r\n\r\n", None),
            (b"NATS/1.0 503 No Responders\r\n\r\n", None),
            (b"NATS/1.0\r\nCity: K\xf6ln\r\n\r\n", Some("not UTF-8")),
            (b"NATS/1.0\r\nK\xc3\xb6ln: yes\r\n\r\n", Some("name")),
            (b"NATS/1.0\r\nTwo Words: a\r\n\r\n", Some("name")),
            (b"NATS/1.0\r\nno colon\r\n\r\n", Some("colon")),
            (b"NATS/1.0 OK\r\n\r\n", Some("status")),
            (b"HTTP/1.1\r\n\r\n", Some("NATS/1.0")),
        ] {
            let found = flaw("a.b", headers);
            assert_eq!(found.is_some(), named.is_some(), "{headers:?}");
            assert!(found.unwrap_or_default().contains(named.unwrap_or_default()), "{found:?}");
        }
        assert!(flaw("a\u{a0}b", b"NATS/1.0\r\n\r\n").is_some() && flaw("a\u{a0}b", b"").is_none());
    }
}
