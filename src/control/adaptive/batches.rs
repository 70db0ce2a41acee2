//! A class's first latencies, in batches of whole windows, which show whether it started behind a queue.

/// The fewest samples in a batch.
const BATCH: f64 = 10.0;

/// The sign of a queue is that even the quickest of one batch takes this many times the mean of another.
/// A queue gets there by degrees. A leap past the range is the gap between cache hits and misses.
const QUEUE_SIGN: std::ops::Range<f64> = 3.0..12.0;

#[derive(Debug, Default)]
pub(super) struct Batches {
    samples: f64,
    time: f64,
    quickest: Option<f64>,
    lowest_mean: Option<f64>,
    highest_quickest: f64,
    saw_queue: bool,
}

impl Batches {
    pub(super) fn observe(&mut self, latency: f64) {
        (self.samples, self.time) = (self.samples + 1.0, self.time + latency);
        self.quickest = Some(self.quickest.map_or(latency, |quickest| quickest.min(latency)));
    }

    pub(super) fn end_window(&mut self) {
        if self.samples >= BATCH {
            let mean = self.time / self.samples;
            let lowest_mean = self.lowest_mean.map_or(mean, |lowest| lowest.min(mean));
            let highest_quickest = self.highest_quickest.max(self.quickest.unwrap_or(0.0));
            let saw_queue = self.saw_queue || QUEUE_SIGN.contains(&(highest_quickest / lowest_mean));
            *self = Self { lowest_mean: Some(lowest_mean), highest_quickest, saw_queue, ..Self::default() };
        }
    }

    /// The mean of the quickest batch, if a queue grew or drained.
    pub(super) fn latency_without_queue(&self) -> Option<f64> {
        self.lowest_mean.filter(|_| self.saw_queue)
    }
}
