//! The default law against simulated services, with no setting. Times are in seconds.
//!
//! With `TRACE=1` and `--nocapture`, a test prints each second of each case, and then its verdict.

mod bursts;
mod cases;
mod floods;
mod harmless;
mod histories;
mod isolation;
mod quotas;
mod reporting;
mod slow_work;
mod starts;
mod steady;
mod tally;
mod world;
