//! `tidegate sim`: a seeded discrete-event simulator around the real engine.
//!
//! A `scenario` is made ready as a `setup`, and its `size` is checked. For each `limiter`, `world` then takes
//! the same `arrivals` through a `gate` to the `backend`, and `output` writes the results. A `forecast` makes
//! its scenarios from a log.

mod arrivals;
mod backend;
mod builtin;
mod calls;
mod command;
mod exercise;
mod expect;
mod forecast;
mod gate;
mod limiter;
mod names;
mod output;
mod scenario;
mod series;
mod setup;
mod size;
mod tally;
mod timers;
mod traffic;
mod world;

pub use self::command::{Args, run};
pub use self::exercise::{exercise, exercise_log};
