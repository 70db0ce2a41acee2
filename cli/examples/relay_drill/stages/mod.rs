//! The stages that measure, each on 1,000 event types.

pub mod campaign;
pub mod faults;
pub mod memory;
pub mod throughput;
