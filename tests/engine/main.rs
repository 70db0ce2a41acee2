//! The engine through its public API. Time is a manual clock unless a test says otherwise.

mod support;

mod bad_input;
mod blocking;
mod changes;
mod classes;
mod classic;
mod clocks;
mod costs;
mod drain;
mod fairness;
mod feedback;
mod fixed_rate;
mod guard;
#[cfg(feature = "tokio")]
mod handoff;
mod law;
mod max_in_flight;
mod pauses;
mod properties;
#[cfg(feature = "tokio")]
mod queue;
mod reservations;
mod sensors;
mod shadow;
#[cfg(feature = "tokio")]
mod stated;
#[cfg(feature = "tokio")]
mod streams;
#[cfg(feature = "tokio")]
mod tenants;
mod threads;
#[cfg(feature = "tokio")]
mod waiting;
