//! The `version` key of scenarios and of the relay's config.

use serde::Deserialize;
use tidegate::config::{ConfigError, from_toml};
use toml::Spanned;

#[derive(Deserialize)]
struct Header {
    version: Option<Spanned<i64>>,
}

/// Call it before reading the rest, so that a file of a later version is refused as such and not for its new keys.
/// A file without the key is of version 1.
pub fn read(text: &str, latest: i64) -> Result<i64, ConfigError> {
    match from_toml::<Header>(text)?.version {
        Some(version) if !(1..=latest).contains(version.get_ref()) => {
            let known = Vec::from_iter((1..=latest).map(|known| known.to_string())).join(" or ");
            let message = format!("version: {version} is not supported; this release reads version {known}");
            Err(ConfigError::at(text, version.span(), message))
        }
        version => Ok(version.map_or(1, Spanned::into_inner)),
    }
}
