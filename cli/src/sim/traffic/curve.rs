//! Demand as a function of time, and Poisson arrivals that follow it.

use crate::sim::scenario::values::{Nanos, seconds};
use crate::sim::scenario::{Pulses, Traffic};

/// A stretch over which the rate moves in a straight line. Times are seconds.
#[derive(Clone, Copy)]
struct Segment {
    start: f64,
    end: f64,
    start_rate: f64,
    slope: f64,
}

impl Segment {
    fn rate_at(&self, time: f64) -> f64 {
        (self.start_rate + self.slope * (time - self.start)).max(0.0)
    }

    fn requests_after(&self, time: f64) -> f64 {
        (self.rate_at(time) + self.rate_at(self.end)) / 2.0 * (self.end - time)
    }

    /// When `requests` more have arrived since `time`, if that is within the segment.
    #[inline]
    fn time_after(&self, time: f64, requests: f64) -> Option<f64> {
        // Nearly every arrival takes this way, which saves a square root.
        if self.slope == 0.0 {
            return Some(time + requests / self.start_rate).filter(|then| *then < self.end);
        }
        (requests < self.requests_after(time)).then(|| {
            let rate = self.rate_at(time);
            let rate_then = (rate * rate + 2.0 * self.slope * requests).max(0.0).sqrt();
            (time + 2.0 * requests / (rate + rate_then)).min(self.end)
        })
    }
}

/// Lays the pulses end to end, so that the gaps between them cost nothing however many there are.
#[derive(Clone, Copy)]
struct Gaps {
    first: f64,
    lasts: f64,
    every: f64,
}

/// A demand curve, with a cursor at its last arrival.
#[derive(Clone)]
pub struct Curve {
    segments: Vec<Segment>,
    gaps: Option<Gaps>,
    segment: usize,
    time: f64,
}

impl Curve {
    /// The steady rate, steps and ramps of `traffic`.
    pub fn of_changes(traffic: &Traffic, duration: Nanos) -> Self {
        let mut corners = vec![(0, traffic.rate.map_or(0.0, |rate| rate.0))];
        let mut rate = corners[0].1;
        for change in traffic.changes.iter().map(toml::Spanned::get_ref) {
            corners.extend([(change.at.0, rate), (change.at.0 + change.ramp.0, change.rate.0)]);
            rate = change.rate.0;
        }
        corners.push((duration, rate));
        let segment = |pair: &[(Nanos, f64)]| {
            let ((start, start_rate), (end, end_rate)) = (pair[0], pair[1]);
            (start < end.min(duration)).then(|| Segment {
                start: seconds(start),
                end: seconds(end.min(duration)),
                start_rate,
                slope: (end_rate - start_rate) / seconds(end - start),
            })
        };
        Self { segments: corners.windows(2).filter_map(segment).collect(), gaps: None, segment: 0, time: 0.0 }
    }

    pub fn of_pulses(pulses: &Pulses, duration: Nanos) -> Self {
        let (span, lasts) = (duration.saturating_sub(pulses.at.0), pulses.lasts.0);
        let every = pulses.every.map_or(span + lasts, |every| every.0);
        let time_on = span / every * lasts + (span % every).min(lasts);
        Self {
            segments: vec![Segment {
                start: 0.0,
                end: seconds(time_on),
                start_rate: pulses.rate.0,
                slope: 0.0,
            }],
            gaps: Some(Gaps { first: seconds(pulses.at.0), lasts: seconds(lasts), every: seconds(every) }),
            segment: 0,
            time: 0.0,
        }
    }

    pub fn expected_requests(&self) -> f64 {
        self.segments.iter().map(|segment| segment.requests_after(segment.start)).sum()
    }

    pub fn peak_rate(&self) -> f64 {
        self.segments
            .iter()
            .map(|segment| segment.start_rate.max(segment.rate_at(segment.end)))
            .fold(0.0, f64::max)
    }

    /// Moves on until the area under the curve is `requests`, and returns the time in seconds.
    /// Exponential draws of mean 1 make this a Poisson process.
    #[inline]
    pub fn advance(&mut self, mut requests: f64) -> Option<f64> {
        loop {
            let segment = self.segments.get(self.segment)?;
            if let Some(time) = segment.time_after(self.time, requests) {
                self.time = time;
                return Some(self.gaps.map_or(time, |Gaps { first, lasts, every }| {
                    first + time + (time / lasts).floor() * (every - lasts)
                }));
            }
            requests = (requests - segment.requests_after(self.time)).max(0.0);
            self.time = segment.end;
            self.segment += 1;
        }
    }
}
