//! How keys and strings are written in TOML, and which valid word a typo stands for.

use std::fmt::{self, Write};

/// The Jaro-Winkler similarity from which a word counts as a slip of another. Lower values pair
/// words that only share a few letters.
const SIMILAR: f64 = 0.7;

/// No valid key, name or word is longer. Messages quote no more, since a value may be as large as the file.
const MAX_WORD_CHARS: usize = 256;

/// Displays as a TOML string on one line, with no control character. A long one is cut short, but for `{:#}`.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for (index, c) in self.0.chars().enumerate() {
            match c {
                _ if index == MAX_WORD_CHARS && !f.alternate() => return f.write_str("...\""),
                '"' | '\\' => write!(f, "\\{c}")?,
                '\n' => f.write_str("\\n")?,
                c if c.is_control() => write!(f, "\\u{:04X}", u32::from(c))?,
                c => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

/// A TOML string of a value that needs no escapes.
pub(super) fn in_quotes(value: impl fmt::Display) -> String {
    format!("\"{value}\"")
}

/// Displays as a TOML key: bare where that is allowed.
pub(super) struct Key<'a>(pub &'a str);

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        if (1..=MAX_WORD_CHARS).contains(&self.0.len()) && self.0.bytes().all(is_bare) {
            f.write_str(self.0)
        } else {
            Quoted(self.0).fmt(f)
        }
    }
}

/// The one of `words`, a list with commas, that `text` spells in any case.
pub(super) fn one_of<E: serde::de::Error>(text: &str, words: &'static str) -> Result<&'static str, E> {
    words.split(", ").find(|word| word.eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let nearest = suggestion(text, words.split(", "));
        E::custom(format!("unknown value {}{nearest}; expected one of {words}", Quoted(text)))
    })
}

/// ``" (did you mean `word`?)"``, or nothing when no valid word is near.
pub(super) fn suggestion<'a>(given: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    // Comparing costs the product of the lengths.
    if given.len() > MAX_WORD_CHARS {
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
