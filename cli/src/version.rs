//! The `version` key of scenarios and of the relay's config.

use serde::Deserialize;
use tidegate::config::{ConfigError, from_toml};
use toml::Spanned;

#[derive(Deserialize)]
struct Header {
    version: Option<Spanned<i64>>,
}

/// Call it before reading the rest, so that a file of a later version is refused as such and not for its new keys.
pub fn check(text: &str, known: i64) -> Result<(), ConfigError> {
    match from_toml::<Header>(text)?.version {
        Some(version) if *version.get_ref() != known => {
            let message = format!("version: {version} is not supported; this release reads version {known}");
            Err(ConfigError::at(text, version.span(), message))
        }
        _ => Ok(()),
    }
}
