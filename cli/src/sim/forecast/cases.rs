//! The loads that a forecast tries, each as a scenario.

use toml::Spanned;

use super::classes::Classified;
use super::model::Model;
use super::settings::Rule;
use crate::sim::scenario::values::{Count, Length, Nanos, Time, nanos};
use crate::sim::scenario::{Backend, BackendChange, Callers, Distribution, QueueOrder, Scenario, Traffic};
use crate::sim::setup::Setup;
use crate::sim::traffic::replay::{Lap, Replay};

/// Without tidegate, and with it.
pub const LIMITERS: [&str; 2] = ["none", "configured"];
/// Seconds. An overload finds an engine that has seen normal traffic: this much, or a tenth of the log.
const WARM_UP: f64 = 10.0;
/// Seconds. A short log is repeated to fill this, so that an overload's first moments do not decide the result,
const OVERLOAD: f64 = 60.0;
/// unless that makes more requests than this.
const REPEATED_REQUESTS: f64 = 3e5;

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
    pub fn workers(self, at_first: usize) -> usize {
        if self.halves_workers { (at_first / 2).max(1) } else { at_first }
    }

    fn is_as_recorded(self) -> bool {
        self.load == 1.0 && !self.halves_workers
    }

    /// The likeliest service, and then the ends of the range. No log tells what a service does in a flood, so the
    /// best one serves the newest first, and drops what callers have given up. What happened as recorded needs no range.
    pub fn scenarios(self, log: &Classified, model: &Model) -> Vec<(Self, Scenario)> {
        let [least, most] = model.workers_range;
        let mut services = vec![(model.workers, false), (least, false), (most, true)];
        services.dedup();
        let services = services.into_iter().take(if self.is_as_recorded() { 1 } else { usize::MAX });
        services.map(|(workers, is_best)| (self, self.scenario(log, model, workers, is_best))).collect()
    }

    /// Seconds of the log that are replayed as recorded, and not counted, before the case begins.
    fn warm_up(self, model: &Model) -> f64 {
        let length = model.span.end - model.span.start;
        if self.is_as_recorded() { 0.0 } else { WARM_UP.max(length / 10.0).min(length) }
    }

    fn scenario(self, log: &Classified, model: &Model, workers: usize, is_best: bool) -> Scenario {
        let at = Time(nanos(self.warm_up(model)));
        // Half of one worker is one at half the speed.
        let service_time = (self.halves_workers && workers == 1).then_some(Length(2 * model.service_time));
        let change =
            BackendChange { at, workers: Some(Count(self.workers(workers))), service_time, errors: None };
        // Recorded durations have a spread of their own.
        let distribution = if model.has_durations { Distribution::Constant } else { Distribution::Lognormal };
        let (workers, service_time, changes) =
            (Count(workers), Length(model.service_time), vec![nowhere(change)]);
        let traffic = |Rule { class, untimed, wait, .. }: Rule| Traffic {
            class: class.map(nowhere),
            untimed,
            longest_wait: wait.map(Into::into),
            ..Traffic::default()
        };
        let queue_order = if is_best { QueueOrder::Lifo } else { QueueOrder::Fifo };
        let backend = Backend { workers, service_time, distribution, changes, ..Backend::default() };
        let with_requests = log.rows.iter().cloned().zip(&model.rows).filter(|(_, rows)| rows.is_some());
        let classes = log.settings.classes.clone().into_iter();
        Scenario {
            measure_from: Some(nowhere(at)),
            backend: Backend { cancels: is_best, queue_order, ..backend },
            callers: Callers { deadline: Length(model.deadline), ..Callers::default() },
            engine: Some(log.settings.engine.clone()),
            classes: classes.map(|(name, class)| (nowhere(name), class)).collect(),
            traffic: with_requests.map(|((name, rule), _)| (nowhere(name), traffic(rule))).collect(),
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
        let most = self.load.min(REPEATED_REQUESTS / requests as f64);
        let repeats = (OVERLOAD / lap_seconds).round().min(most).max(1.0) as u32;
        let start_of = |lap: u32| -> Nanos { nanos(warm_up) + nanos(lap_seconds) * Nanos::from(lap) };

        let mut laps = vec![Lap { start: 0, speed: 1.0, from, until: from + warm_up }];
        let (speed, until) = (self.load, f64::INFINITY);
        laps.extend((0..repeats).map(|lap| Lap { start: start_of(lap), speed, from, until }));
        let replays = log.rows.iter().zip(&model.rows).filter_map(|((name, _), rows)| {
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
