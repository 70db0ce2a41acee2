//! How a piece of work ended.

/// How a piece of work ended, as a value for [`Permit::finish`](crate::Permit::finish).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The work is done, and its latency counts.
    Success,
    /// The work timed out, or was refused for lack of capacity.
    Overload,
    /// The work says nothing about load: a bad request, or a cache hit.
    Ignored,
    /// The caller gave up, which is also what dropping a permit says.
    Cancelled,
}

impl Outcome {
    pub(crate) const ALL: [Self; 4] = [Self::Success, Self::Overload, Self::Ignored, Self::Cancelled];
}
