//! The stages that measure.

pub mod campaign;
pub mod cluster;
pub mod faults;
pub mod memory;
pub mod throughput;
pub mod upgrade;
