//! What Docker, Compose and Kubernetes put around each line of a container's output.

use regex::regex;

use super::lines::Line;

/// Docker's `json-file` driver.
#[derive(serde::Deserialize)]
struct Record {
    log: String,
    #[serde(rename = "stream")]
    _stream: serde::de::IgnoredAny,
}

/// The rows of a table with `|` between its cells may look like Compose's lines, but its header does not.
pub fn is_wrapped(head: &[Line]) -> bool {
    let has_header = head.first().is_some_and(|(_, text)| text.contains('|') && inside(text).is_none());
    !has_header && 2 * head.iter().filter(|(_, text)| inside(text).is_some()).count() > head.len()
}

pub fn take_off((number, text): Line) -> Line {
    (number, inside(&text).unwrap_or(text))
}

fn inside(text: &str) -> Option<String> {
    if text.starts_with('{') {
        return Some(serde_json::from_str::<Record>(text).ok()?.log.trim_end().to_owned());
    }
    // Compose, `kubectl logs --prefix`, or the kubelet's files. An added time stays, unless it would spoil JSON.
    let prefix =
        regex!(r"^([a-zA-Z][\w.-]*[-_]\d+ +\| |\[pod/\S+\] |\S+ std(out|err) [FP] )?(\d{4}-\S+Z \{)?");
    let prefix = prefix.find(text)?.as_str().trim_end_matches('{');
    (!prefix.is_empty()).then(|| text[prefix.len()..].to_owned())
}
