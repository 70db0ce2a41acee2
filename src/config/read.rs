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
    read_bytes(path).and_then(decode).map_err(|error| error.in_file(path))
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

fn decode(bytes: Vec<u8>) -> Result<String, ConfigError> {
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            not_utf8(&String::from_utf8_lossy(error.as_bytes()), error.utf8_error().valid_up_to())
        })?,
    };
    // UTF-32, and UTF-16 without its mark, decode without an error but are full of NULs.
    match text.find('\0') {
        Some(offset) => Err(not_utf8(&text, offset)),
        None => Ok(text),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, ConfigError> {
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok()
        .filter(|_| odd_byte.is_empty())
        .ok_or_else(|| ConfigError::new("starts as UTF-16 but is not valid UTF-16; save it as UTF-8"))
}

fn not_utf8(text: &str, offset: usize) -> ConfigError {
    ConfigError::at(text, offset..offset, "this is not UTF-8 text; save the file as UTF-8")
}
