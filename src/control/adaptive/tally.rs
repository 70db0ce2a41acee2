//! Sums over a stretch of time, for one class or for all that share a bottleneck.

use super::units::{InFlight, PerSecond, Seconds, WorkRate, ratio};

macro_rules! tally {
    ($($(#[$doc:meta])* $field:ident: $kind:ty,)*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub(super) struct Tally {
            pub(super) length: Seconds,
            $($(#[$doc])* pub(super) $field: $kind,)*
        }

        impl Tally {
            /// Adds what happened at the same time.
            pub(super) fn join(&mut self, other: &Self) { $(self.$field += other.$field;)* }

            /// Keeps this share of everything, as a moving average does.
            pub(super) fn fade(&mut self, kept: f64) {
                *self = Self { length: self.length * kept, $($field: self.$field * kept,)* };
            }
        }
    };
}

tally! {
    admitted: f64,
    ended: f64,
    succeeded: f64,
    /// Overloads that came about as fast as a success does, and those that came much later.
    failed: f64,
    timed_out: f64,
    /// Refusals that the law could end, and those by a concurrency limit among them.
    refused: f64,
    limited: f64,
    shadow_admitted: f64,
    /// Work in flight, integrated over time.
    in_flight: Seconds,
    /// The baselines of the requests served.
    work: Seconds,
    /// The timed requests, and how many requests they stand for.
    samples: f64,
    weight: f64,
    /// Their latencies and their baselines; then the squares and products of those, for the variance.
    latency: Seconds,
    expected: Seconds,
    latency_squared: f64,
    product: f64,
    expected_squared: f64,
}

impl Tally {
    pub(super) fn empty(length: Seconds) -> Self {
        Self { length, ..Self::default() }
    }

    /// Adds what happened next.
    pub(super) fn extend(&mut self, later: &Self) {
        self.join(later);
        self.length += later.length;
    }

    /// What is left when a part, over the same time, is taken out.
    pub(super) fn without(mut self, part: &Self) -> Self {
        let mut negative = *part;
        negative.fade(-1.0);
        self.join(&negative);
        self
    }

    pub(super) fn mean_in_flight(&self) -> InFlight {
        InFlight(self.in_flight / self.length)
    }

    pub(super) fn mean_latency(&self) -> Seconds {
        Seconds(ratio(self.latency.0, self.weight))
    }

    pub(super) fn throughput(&self) -> PerSecond {
        PerSecond(ratio(self.succeeded, self.length.0))
    }

    pub(super) fn work_rate(&self) -> WorkRate {
        WorkRate(self.work / self.length)
    }

    /// Whether more than this share ended in an overload, and more than a stray one or two.
    pub(super) fn lost_over(&self, share: f64) -> bool {
        self.failed + self.timed_out > 2.0 + share * self.ended
    }

    /// Whether noticeably more were lost than is usual.
    pub(super) fn is_lossy(&self, usual_errors: f64) -> bool {
        self.lost_over(usual_errors * 1.2 + 0.01)
    }

    /// Whether more timed out than the tail of a healthy service accounts for.
    pub(super) fn is_timing_out(&self) -> bool {
        self.timed_out > 1.0 + 0.04 * self.ended
    }

    /// The variance of one latency, over the squared mean. Differences between classes are not in it.
    pub(super) fn variance(&self) -> f64 {
        let slope = self.latency / self.expected;
        let residual =
            self.latency_squared - 2.0 * slope * self.product + slope.powi(2) * self.expected_squared;
        ratio(residual * self.weight, self.latency.0.powi(2)).max(0.0)
    }
}
