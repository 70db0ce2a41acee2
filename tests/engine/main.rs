//! The engine through its public API. Time is a manual clock unless a test says otherwise.

mod support;

mod bad_input;
mod blocking;
mod changes;
mod classes;
mod classic;
mod clocks;
mod costs;
mod default_law;
mod feedback;
mod fixed_rate;
mod guard;
mod properties;
mod reservations;
mod sensors;
mod shadow;
#[cfg(feature = "tokio")]
mod streams;
#[cfg(feature = "tokio")]
mod waiting;
