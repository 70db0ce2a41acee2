//! The config file, its reloads, and the metrics.
#![cfg(all(feature = "config", feature = "metrics", feature = "tower", feature = "tracing"))]

mod adopting;
mod engines;
mod errors;
mod format;
mod large_files;
mod metrics;
mod reload;
mod rules;
mod support;
mod units;
