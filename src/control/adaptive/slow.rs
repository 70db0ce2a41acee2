//! The window of a slow class.
//!
//! Whether it shares the others' resource shows in their latency, as quick requests are the best gauge of a queue.
//! So its window grows as they are served, and shrinks while they are squeezed.

/// Each of the others' requests that is served adds a place and this share, up to the second share over what is used.
const GROWTH: (f64, f64) = (0.03, 0.25);

/// A squeeze leaves this share of the work in flight. It grows by the second share times the square of the class's
/// own latencies since.
const AFTER_SQUEEZE: (f64, f64) = (0.9, 0.05);

#[derive(Debug)]
pub(super) struct SlowWindow {
    places: f64,
    /// The work in flight when this squeeze began.
    onset: Option<f64>,
    /// What the last one left, and the class's own latencies since.
    squeezed: Option<(f64, f64)>,
}

impl SlowWindow {
    pub(super) fn new(in_flight: f64) -> Self {
        Self { places: in_flight + 1.0, onset: None, squeezed: None }
    }

    /// Takes a tick that lasted `latencies` of the class, in which `served` of the others' requests ended quickly.
    pub(super) fn step(&mut self, in_flight: f64, is_squeezed: bool, latencies: f64, served: f64) -> f64 {
        if is_squeezed {
            // The others' latency shows relief late, so the window does not follow every end down.
            let onset = self.onset.get_or_insert(in_flight);
            *onset *= (-latencies / 4.0).exp();
            self.places = self.places.min((in_flight - 1.0).max(0.7 * *onset)).max(1.0);
            return self.places;
        }
        // Relief that came before the class had shrunk was none of its doing.
        if self.onset.take().is_some_and(|onset| in_flight < 0.95 * onset) {
            self.squeezed = Some((AFTER_SQUEEZE.0 * in_flight.max(self.places), 0.0));
        }
        self.squeezed = self.squeezed.map(|(places, since)| (places, since + latencies));
        let most =
            self.squeezed.map(|(places, since)| places + (places + 10.0) * AFTER_SQUEEZE.1 * since.powi(2));
        let (grown, near) =
            (self.places + served * (1.0 + GROWTH.0 * in_flight), (1.0 + GROWTH.1) * in_flight + 6.0);
        self.places = grown.min(most.unwrap_or(grown)).min(self.places.clamp(near, 2.0 * near)).max(1.0);
        self.places
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_as_the_others_are_served_and_shrinks_while_they_are_squeezed() {
        let mut window = SlowWindow::new(10.0);
        assert_eq!(window.step(10.0, false, 0.1, 0.0), 11.0);
        assert!(window.step(10.0, false, 0.1, 3.0) > 14.0);
        assert_eq!(window.step(10.0, true, 0.1, 0.0), 9.0);
    }
}
