//! Reading the files that a user names.

use std::path::Path;

/// Reads a text file of up to 4 MiB, as the library reads a config. An error names the file.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    Ok(tidegate::config::read_text(path)?)
}
