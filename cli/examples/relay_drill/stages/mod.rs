//! The stages that measure.

pub mod campaign;
pub mod faults;
pub mod memory;
pub mod throughput;
