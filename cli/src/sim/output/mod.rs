//! The forms in which results are written.

pub mod csv;
pub mod form;
pub mod plot;
pub mod report;
pub mod table;
