//! Where requests come from: a demand curve, or a recording.

pub mod curve;
pub mod replay;

use rand::rngs::Xoshiro256PlusPlus;

use super::scenario::values::Nanos;

/// Named, where `SmallRng` may change with the platform or the release.
pub type Random = Xoshiro256PlusPlus;

/// Calls are numbered in the order they are made.
pub type CallId = u64;

/// What a caller wants done. It may take several attempts.
#[derive(Clone, Copy)]
pub struct Request {
    pub arrived: Nanos,
    /// In service times.
    pub cost: f64,
    /// Index into `Setup::groups`.
    pub group: u32,
    /// Index among the classes of one replica.
    pub class: u32,
    /// 0 for none.
    pub key: u32,
    /// Of the attempt that waits in a layer.
    pub call: CallId,
    pub replica: u16,
    pub retries_made: u8,
}
