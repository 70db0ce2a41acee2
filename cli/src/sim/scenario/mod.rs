//! The scenario file, as `docs/sim.md` describes it.

mod check;
mod file;
pub mod values;

use tidegate::config::{self, ConfigError};

pub use self::file::*;

/// The one version of the format so far.
const VERSION: i64 = 1;

/// Reads and checks a scenario. Opens no file.
pub fn parse(text: &str) -> Result<Scenario, ConfigError> {
    crate::version::read(text, VERSION)?;
    let scenario = config::from_toml(text)?;
    check::across_keys(&scenario).map_err(|(span, message)| ConfigError::at(text, span, message))?;
    Ok(scenario)
}
