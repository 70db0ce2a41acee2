//! The loads that a forecast tries, each as a scenario.

use toml::Spanned;

use super::classes::Classified;
use super::model::Model;
use crate::sim::scenario::values::{Count, Length, Nanos, Time, nanos};
use crate::sim::scenario::{Backend, BackendChange, Callers, Distribution, Scenario, Traffic};
use crate::sim::setup::Setup;
use crate::sim::traffic::replay::{Lap, Replay};

/// Without tidegate, and with it.
pub const LIMITERS: [&str; 2] = ["none", "configured"];
/// Seconds. An overload finds an engine that has seen normal traffic: this much, or a tenth of the log.
const WARM_UP: f64 = 10.0;
/// Seconds. A short log is repeated to fill this, so that an overload's first moments do not decide the result,
const OVERLOAD: f64 = 60.0;
/// unless that makes more requests than this.
const REPEATED_REQUESTS: f64 = 1e6;

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    /// In multiples of the recorded load.
    pub load: f64,
    halves_workers: bool,
}

pub const CASES: [Case; 5] = [
    Case { name: "as recorded", load: 1.0, halves_workers: false },
    Case { name: "2x the load", load: 2.0, halves_workers: false },
    Case { name: "5x the load", load: 5.0, halves_workers: false },
    Case { name: "10x the load", load: 10.0, halves_workers: false },
    Case { name: "half the workers", load: 1.0, halves_workers: true },
];

impl Case {
    pub fn workers(self, model: &Model) -> usize {
        if self.halves_workers { (model.workers / 2).max(1) } else { model.workers }
    }

    /// Seconds of the log that are replayed as recorded, and not counted, before the case begins.
    fn warm_up(self, model: &Model) -> f64 {
        let length = model.span.end - model.span.start;
        if self.load == 1.0 && !self.halves_workers { 0.0 } else { WARM_UP.max(length / 10.0).min(length) }
    }

    pub fn scenario(self, log: &Classified, model: &Model) -> Scenario {
        let start = Time(nanos(self.warm_up(model)));
        let change = BackendChange {
            at: start,
            workers: Some(Count(self.workers(model))),
            service_time: None,
            errors: None,
        };
        let with_requests = log.names.iter().zip(&model.rows).filter(|(_, rows)| rows.is_some());
        Scenario {
            measure_from: Some(nowhere(start)),
            backend: Backend {
                workers: Count(model.workers),
                service_time: Length(model.service_time),
                // Recorded durations have a spread of their own.
                distribution: if model.has_durations {
                    Distribution::Constant
                } else {
                    Distribution::Lognormal
                },
                changes: vec![nowhere(change)],
                ..Backend::default()
            },
            callers: Callers { deadline: Length(model.deadline), ..Callers::default() },
            engine: Some(log.settings.engine.clone()),
            classes: log
                .settings
                .classes
                .iter()
                .map(|(name, class)| (nowhere(name.clone()), class.clone()))
                .collect(),
            traffic: with_requests.map(|(name, _)| (nowhere(name.clone()), Traffic::default())).collect(),
            ..Scenario::default()
        }
    }

    /// More load is the same requests in less time.
    pub fn setup<'a>(
        self,
        scenario: &'a Scenario,
        log: &Classified,
        model: &Model,
        seed: Option<u64>,
    ) -> Setup<'a> {
        let (from, warm_up) = (model.span.start, self.warm_up(model));
        let lap_seconds = (model.span.end - from) / self.load;
        let requests: usize = model.rows.iter().flatten().map(|rows| rows.len()).sum();
        let repeats =
            (OVERLOAD / lap_seconds).round().min(self.load).min(REPEATED_REQUESTS / requests as f64).max(1.0)
                as u32;
        let start_of = |lap: u32| -> Nanos { nanos(warm_up) + nanos(lap_seconds) * Nanos::from(lap) };

        let mut laps = vec![Lap { start: 0, speed: 1.0, from, until: from + warm_up }];
        laps.extend((0..repeats).map(|lap| Lap {
            start: start_of(lap),
            speed: self.load,
            from,
            until: f64::INFINITY,
        }));
        let replays = log.names.iter().zip(&model.rows).filter_map(|(name, rows)| {
            Some((name.as_str(), Replay { rows: rows.clone()?, laps: laps.clone() }))
        });
        // One more nanosecond, for a request that rounding puts on the end.
        Setup::new(scenario, replays.collect(), start_of(repeats) + 1, seed)
    }
}

/// A value that stands in no file.
fn nowhere<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}
