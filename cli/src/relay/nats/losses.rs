//! Counts the events of one type that the stream removed before they were delivered.
//!
//! The server keeps no such count, and new events hide a removal in the number that are pending. But an
//! event that was pending has left once fewer are pending, or once the stream starts after it. Those that
//! left and were not delivered are lost. A redelivery passes for a delivery, so the count is a lower bound.

/// A mark is set for each such part of the backlog, which bounds their number and the count's error.
const MARKS_PER_BACKLOG: u64 = 64;

/// The counts are totals over the consumer's life.
#[derive(Default)]
pub struct Losses {
    arrived: u64,
    left: u64,
    lost: u64,
    marks: Vec<Mark>,
}

/// So many events had arrived when the stream ended at this sequence.
struct Mark {
    arrived: u64,
    sequence: u64,
}

impl Losses {
    /// Returns the new losses. `first` is the stream's first sequence before the consumer was read, and
    /// `last` its last one after that.
    pub fn update(&mut self, deliveries: u64, pending: u64, first: u64, last: u64) -> u64 {
        // By what had left at the previous reading: a cluster counts a delivery a moment after it is made.
        let news = self.left.saturating_sub(deliveries + self.lost);
        self.lost += news;
        let removed = self.marks.iter().filter(|mark| mark.sequence < first).map(|mark| mark.arrived);
        self.left = removed.fold(self.arrived.saturating_sub(pending).max(deliveries + self.lost), u64::max);
        self.arrived = self.left + pending;
        self.marks.retain(|mark| mark.arrived > self.left);
        if self.marks.last().is_none_or(|mark| self.arrived > mark.arrived + pending / MARKS_PER_BACKLOG) {
            self.marks.push(Mark { arrived: self.arrived, sequence: last });
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::Losses;

    /// The counted and the true losses of a stream that keeps `kept` events, read once a step.
    fn run(steps: u64, arrivals: impl Fn(u64) -> u64, deliveries: u64, kept: u64) -> (u64, u64) {
        let (mut losses, mut counted, mut lost) = (Losses::default(), 0, 0);
        let (mut last, mut position, mut delivered) = (0_u64, 0, 0);
        for step in 0..steps {
            last += arrivals(step);
            let removed = last.saturating_sub(kept);
            lost += removed.saturating_sub(position);
            position = position.max(removed);
            let sent = deliveries.min(last - position);
            (position, delivered) = (position + sent, delivered + sent);
            counted += losses.update(delivered, last - position, removed + 1, last);
            assert!(counted <= lost && losses.marks.len() < 1000, "step {step}: {counted} of {lost}");
        }
        (counted, lost)
    }

    #[test]
    fn a_backlog_that_is_delivered_is_no_loss() {
        assert_eq!(run(500, |step| if step % 50 == 0 { 900 } else { 3 }, 40, 1000), (0, 0));
    }

    #[test]
    fn losses_show_while_new_events_keep_the_backlog_level() {
        for (arrivals, deliveries, kept) in [(100, 0, 10_000), (100, 50, 30_000), (7, 1, 2000)] {
            let (counted, lost) = run(5000, |_| arrivals, deliveries, kept);
            assert!(counted * 100 >= lost * 95, "{counted} of {lost}");
        }
    }

    #[test]
    fn a_removal_from_the_middle_of_the_stream_is_counted_once() {
        let mut losses = Losses::default();
        assert_eq!([50, 20, 20, 20].map(|pending| losses.update(5, pending, 1, 99)), [0, 0, 30, 0]);
    }

    #[test]
    fn a_delivery_that_is_counted_late_is_no_loss() {
        let mut losses = Losses::default();
        let readings = [(0, 50), (0, 20), (30, 20), (30, 20)];
        assert_eq!(readings.map(|(deliveries, pending)| losses.update(deliveries, pending, 1, 99)), [0; 4]);
    }
}
