//! `tidegate sim --log`: from a log to what tidegate would do to its traffic.
//!
//! `classes` sorts the log's requests, with `routes` if there is no config. `model` fills in what the log
//! cannot tell, and `cases` makes a scenario of each load. `text` and `plot` write the `answer`.

mod answer;
mod cases;
pub mod classes;
pub mod command;
pub mod model;
mod plot;
mod routes;
mod settings;
mod text;
