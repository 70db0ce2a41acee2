//! A TOML config file: engines, their classes, and rules that map requests to them.
//!
//! [`Config`] is a checked file, and [`LiveConfig`] runs and reloads one. [`EngineConfig`] and
//! [`ClassConfig`] list the keys of their tables.
//!
//! ```
//! use tidegate::config::LiveConfig;
//!
//! let text = r#"
//!     [classes.export]
//!     priority = "bulk"
//!     max_rate = "500/s"
//!
//!     [[rules]]
//!     route = "/export/*"
//!     class = "export"
//! "#;
//! let live = LiveConfig::start(text.parse()?)?;
//! let export = live.class_for("GET", "/export/orders").expect("the rule matches");
//!
//! live.reload(text.replace("500/s", "50/s").parse()?)?;
//! assert_eq!(export.snapshot().max_rate, Some(50.0));
//! # Ok::<(), tidegate::config::ConfigError>(())
//! ```

mod class;
mod effective;
mod engine;
mod error;
mod file;
mod hidden;
mod live;
mod methods;
mod parse;
mod read;
mod route;
mod rule;
#[cfg(feature = "adapter")]
mod select;
mod spelling;
mod units;

pub use class::ClassConfig;
pub use engine::EngineConfig;
pub use error::ConfigError;
pub use file::Config;
pub use live::LiveConfig;
pub use parse::from_toml;
pub use read::read_text;
pub use units::{Interval, Rate};
