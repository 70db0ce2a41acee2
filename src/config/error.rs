//! What is wrong with a config, and where.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Characters kept from each end of a long message, which may quote a value as large as the file.
const MESSAGE_END_CHARS: usize = 300;

/// A config that cannot be read, is not valid, or cannot be applied.
///
/// It displays as one line: the file and the position where they are known, the key, and the cause.
#[derive(Clone, Debug)]
pub struct ConfigError {
    file: Option<PathBuf>,
    position: Option<Position>,
    message: String,
}

#[derive(Clone, Copy, Debug)]
struct Position {
    line: usize,
    column: usize,
}

impl ConfigError {
    /// An error about the bytes `span` of `text`, for checks of your own after
    /// [`from_toml`](super::from_toml). `toml::Spanned` gives a value's span.
    pub fn at(text: &str, span: Range<usize>, message: impl Into<String>) -> Self {
        let start = (0..=span.start.min(text.len())).rfind(|&index| text.is_char_boundary(index));
        let before = text[..start.unwrap_or(0)].trim_start_matches('\u{feff}');
        let position = Position {
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
        };
        Self { position: Some(position), ..Self::new(message) }
    }

    /// The line of the error, from 1. `None` when it is not about one place in the text.
    pub fn line(&self) -> Option<usize> {
        self.position.map(|position| position.line)
    }

    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { file: None, position: None, message: printable(&shortened(message.into())) }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.to_owned()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", printable(&file.to_string_lossy()))?;
        }
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

impl From<crate::Error> for ConfigError {
    fn from(error: crate::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Keeps both ends: the start names the key, and the end says what is accepted.
fn shortened(message: String) -> String {
    let head_end = message.char_indices().nth(MESSAGE_END_CHARS);
    let tail_start = message.char_indices().nth_back(MESSAGE_END_CHARS);
    match (head_end, tail_start) {
        (Some((head, _)), Some((tail, _))) if head < tail => {
            format!("{} ... {}", &message[..head], &message[tail..])
        }
        _ => message,
    }
}

/// Messages quote the user's text and end up in terminals and logs.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
