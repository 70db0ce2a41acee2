//! What became of a flow's calls.

use std::fmt;
use std::ops::AddAssign;

/// A call counts when it is admitted, refused or given up in the queue. Its outcome is known by then.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub offered: f64,
    pub admitted: f64,
    pub succeeded: f64,
    /// Refused by a rate, with no wait.
    pub turned_away: f64,
    /// The sum over the admitted calls, with their waits.
    pub latency: f64,
}

impl Tally {
    pub fn refused(&self) -> f64 {
        1.0 - self.admitted / self.offered
    }

    pub fn served(&self) -> f64 {
        self.succeeded / self.offered
    }

    pub fn mean_latency(&self) -> f64 {
        self.latency / self.admitted
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.offered += other.offered;
        self.admitted += other.admitted;
        self.succeeded += other.succeeded;
        self.turned_away += other.turned_away;
        self.latency += other.latency;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (served, refused) = (100.0 * self.served(), 100.0 * self.refused());
        write!(f, "{served:.1} % served, {refused:.1} % refused of {}", self.offered)
    }
}
