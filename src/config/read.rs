//! From a file to text.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use super::ConfigError;

/// Room for tens of thousands of classes, and small enough to parse in a fraction of a second.
const MAX_BYTES: usize = 4 << 20;

/// A file that has not changed for this long counts as whole. Editors and copies pause for far less.
const QUIET: Duration = Duration::from_secs(1);

/// How many times a reload waits for that, before it gives up.
const QUIET_WAITS: usize = 5;

/// Reads a text file for [`from_toml`](super::from_toml): UTF-8, or UTF-16 with a byte order mark,
/// as Windows PowerShell writes it.
///
/// # Errors
/// The file cannot be read, is over 4 MiB, or is in another encoding. The error names the file.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, ConfigError> {
    read_with(path.as_ref(), read_bytes)
}

/// As [`read_text`], once nothing writes to the file any more: its first half can be a valid config.
pub(super) fn read_settled(path: &Path) -> Result<String, ConfigError> {
    read_with(path, |mut file| {
        for _ in 0..QUIET_WAITS {
            let changed = file.metadata()?.modified()?;
            std::thread::sleep(QUIET.saturating_sub(changed.elapsed().unwrap_or_default()));
            let bytes = read_bytes(file)?;
            if file.metadata()?.modified()? == changed {
                return Ok(bytes);
            }
            file.rewind()?;
        }
        Err(io::Error::other("it is still being written"))
    })
}

pub(super) fn check_size(bytes: usize) -> Result<(), ConfigError> {
    if bytes > MAX_BYTES {
        return Err(ConfigError::new(format!("too large: the limit is {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

fn read_with(path: &Path, read: fn(&File) -> io::Result<Vec<u8>>) -> Result<String, ConfigError> {
    let bytes = File::open(path).and_then(|file| read(&file));
    let bytes = bytes.map_err(|error| ConfigError::new(format!("cannot be read: {error}")));
    bytes.and_then(|bytes| decode(&bytes)).map_err(|error| error.in_file(path))
}

fn read_bytes(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    check_size(bytes.len())?;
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
