//! A user's text as a label value.

use std::fmt::Write;

/// Marks an escaped character. It is no part of a sensible name, so those stay as they are.
const MARK: char = char::REPLACEMENT_CHARACTER;

/// Different texts give different values, before and after an exporter's own escaping.
pub(super) fn label_value(text: &str) -> String {
    let mut value = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            // `metrics-exporter-prometheus` takes a backslash for an escape that is already made: it
            // writes `\` and `\\` alike, and drops one before a quote. A pair always comes out as one.
            '\\' => value.push_str("\\\\"),
            // The text format can escape a newline, but no other control character.
            c if c == MARK || (c.is_control() && c != '\n') => {
                let _ = write!(value, "{MARK}{:x};", u32::from(c));
            }
            c => value.push(c),
        }
    }
    value
}
