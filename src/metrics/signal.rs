//! The series of the congestion signal.

use std::time::Duration;

use super::series::{Increase, Scope};
use crate::{Cause, Mode, Priority, Signal};

pub(super) fn publish_signal(scope: &Scope, signal: &Signal) {
    scope.set("last_tick_age_seconds", "Time since the last tick.", signal.last_tick_age.as_secs_f64());
    scope.set("tick_seconds", "The current length of a tick.", signal.tick.as_secs_f64());
    scope.flag("stalled", "1 while ticks are overdue, so that rates are frozen.", signal.stalled);
    scope.set("throughput_per_second", "Successes per second.", signal.throughput);
    scope.set("baseline_seconds", "The learned healthy latency.", seconds(signal.baseline));
    scope.set("latency_target_seconds", "The latency target, if one is set.", seconds(signal.latency_target));

    // Prometheus keeps the label `quantile` for summaries.
    let percentiles = [("50", signal.latency_p50), ("90", signal.latency_p90), ("99", signal.latency_p99)];
    for (percentile, latency) in percentiles {
        let help = "Latency of admitted work in the last tick that measured any.";
        scope.with("percentile", percentile).set("latency_seconds", help, seconds(latency));
    }
    for (index, name) in Cause::NAMES.into_iter().enumerate() {
        let help = "1 for the cause of the last tick's verdict.";
        scope.with("cause", name).flag("cause", help, index == signal.cause.index());
    }
    for mode in Mode::ALL {
        scope.with("mode", mode.as_str()).flag(
            "mode",
            "1 for the default law's mode.",
            signal.mode == Some(mode),
        );
    }
    let help = "The requests that the resource works on at once, as learned.";
    scope.set("capacity", help, signal.capacity.unwrap_or(f64::NAN));
    for (priority, limit) in Priority::ALL.into_iter().zip(signal.concurrency_limits) {
        let help = "The work in flight from which the priority's busiest classes are refused.";
        let limit = limit.map_or(f64::INFINITY, |limit| limit as f64);
        scope.with("priority", priority.as_str()).set("concurrency_limit", help, limit);
    }
}

/// The signal's counters, as last published.
#[derive(Debug, Default)]
pub(super) struct SignalCounters {
    ticks: u64,
    cause_seconds: [u64; Cause::NAMES.len()],
}

impl SignalCounters {
    pub(super) fn publish(&mut self, scope: &Scope, signal: &Signal) {
        let advance = |published: &mut u64, total: u64| {
            let news = total.saturating_sub(std::mem::replace(published, total));
            Increase { news, total }
        };
        scope.add("ticks_total", "Ticks of the controller.", advance(&mut self.ticks, signal.ticks));
        for ((name, published), time) in
            Cause::NAMES.into_iter().zip(&mut self.cause_seconds).zip(signal.cause_times.0)
        {
            // The facade counts in whole numbers. The fractions add up in the signal, so none is lost.
            let increase = advance(published, time.as_secs());
            scope.with("cause", name).add("cause_seconds_total", "Time spent under each cause.", increase);
        }
    }
}

/// A series cannot be withdrawn, and 0 would read as a very good latency.
fn seconds(duration: Option<Duration>) -> f64 {
    duration.map_or(f64::NAN, |duration| duration.as_secs_f64())
}
