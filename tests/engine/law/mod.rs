//! The default law against simulated services, with no setting. Times are in seconds.

mod bursts;
mod histories;
mod isolation;
mod quotas;
mod reporting;
mod starts;
mod steady;
mod world;
