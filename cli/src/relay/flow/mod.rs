//! What the relay decides, with no I/O: the brokers are behind the two traits of `ports`, and time is
//! tokio's, so `tests` runs all of it against models on a paused clock.
//!
//! Each event type has a `pump`. It waits at its `gate` for places in the `window` and for permits, takes
//! that many events from its `feed`, and hands them to the `publisher`. `pace` says what follows from the
//! outcomes, and `health` reports a type that cannot move.

pub mod depths;
mod feed;
pub mod gate;
mod health;
pub mod pace;
pub mod ports;
pub mod publisher;
pub mod pump;
#[cfg(test)]
mod tests;
pub mod window;
