//! From a file to text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::ConfigError;

/// Room for tens of thousands of classes, and small enough to parse in a fraction of a second.
const MAX_BYTES: usize = 4 << 20;

/// Reads a text file for [`from_toml`](super::from_toml): UTF-8, or UTF-16 with a byte order mark,
/// as Windows PowerShell writes it.
///
/// # Errors
/// The file cannot be read, is over 4 MiB, or is in another encoding. The error names the file.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, ConfigError> {
    let path = path.as_ref();
    read_bytes(path).and_then(|bytes| decode(&bytes)).map_err(|error| error.in_file(path))
}

pub(super) fn check_size(bytes: usize) -> Result<(), ConfigError> {
    if bytes > MAX_BYTES {
        return Err(ConfigError::new(format!("too large: the limit is {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format!("cannot be read: {error}")))?;
    check_size(bytes.len())?;
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-32, and UTF-16 without its mark, decode without an error but are full of NULs.
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(offset) => {
            let problem = if encoding == encoding_rs::UTF_8 { "not UTF-8 text" } else { "not valid UTF-16" };
            Err(ConfigError::at(&text, offset..offset, format!("this is {problem}; save the file as UTF-8")))
        }
        None => Ok(text.into_owned()),
    }
}
