//! How keys and strings are written in TOML, and which valid word a typo stands for.

use std::fmt::{self, Write};

/// The Jaro-Winkler similarity from which a word counts as a slip of another. Lower values pair
/// words that only share a few letters.
const SIMILAR: f64 = 0.7;

/// No valid word is this long, and comparing costs the product of the lengths.
const MAX_TYPO_BYTES: usize = 256;

/// Displays as a TOML string on one line, with no control character.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                '\n' => f.write_str("\\n")?,
                c if c.is_control() => write!(f, "\\u{:04X}", u32::from(c))?,
                c => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

/// Displays as a TOML key: bare where that is allowed.
pub(super) struct Key<'a>(pub &'a str);

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        if !self.0.is_empty() && self.0.bytes().all(is_bare) {
            f.write_str(self.0)
        } else {
            Quoted(self.0).fmt(f)
        }
    }
}

/// ``" (did you mean `word`?)"``, or nothing when no valid word is near.
pub(super) fn suggestion<'a>(given: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    if given.len() > MAX_TYPO_BYTES {
        return String::new();
    }
    let given = given.to_lowercase();
    let similarity = |word: &str| {
        let word = word.to_lowercase();
        let score = strsim::jaro_winkler(&given, &word);
        // `target` for `latency_target` scores low, because the letters are far from their places.
        if word.split('_').any(|part| part == given) { score.max(SIMILAR) } else { score }
    };
    valid
        .into_iter()
        .map(|word| (similarity(word), word))
        .filter(|(score, _)| *score >= SIMILAR)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, word)| format!(" (did you mean `{word}`?)"))
}
