//! `tidegate sim --log`: from a log to what tidegate would do to its traffic.
//!
//! `classes` sorts the log's requests by a config's `settings`. With no config, a `starter` is made from the
//! log's `routes`, after `masking`. `model` finds the `capacity` and fills in what the log cannot tell, and `cases`
//! makes a scenario of each load. After a `check` against the log, `text` and `plot` write the `answer`.

mod answer;
mod capacity;
mod cases;
mod check;
pub mod classes;
pub mod command;
mod masking;
pub mod model;
mod plot;
mod routes;
mod settings;
mod starter;
mod text;
