//! The series of the congestion signal.

use std::time::Duration;

use super::series::Scope;
use crate::{Cause, Mode, Priority, Signal};

pub(super) fn publish_signal(scope: &Scope<'_>, signal: &Signal) {
    scope.count("ticks_total", "Ticks of the controller.", signal.ticks);
    scope.set("last_tick_age_seconds", "Time since the last tick.", signal.last_tick_age.as_secs_f64());
    scope.set("tick_seconds", "The current length of a tick.", signal.tick.as_secs_f64());
    scope.set("stalled", "1 while ticks are overdue, so that rates are frozen.", signal.stalled);
    scope.set("throughput_per_second", "Successes per second.", signal.throughput);
    scope.set("baseline_seconds", "The learned healthy latency.", seconds(signal.baseline));
    scope.set("latency_target_seconds", "The latency target, if one is set.", seconds(signal.latency_target));
    scope.set("patience_seconds", "How long a request in a layer may wait.", seconds(signal.patience));

    // Prometheus keeps the label `quantile` for summaries.
    let percentiles = [("50", signal.latency_p50), ("90", signal.latency_p90), ("99", signal.latency_p99)];
    for (percentile, latency) in percentiles {
        let help = "Latency of admitted work in the last tick that measured any.";
        scope.with("percentile", percentile).set("latency_seconds", help, seconds(latency));
    }
    for (index, name) in Cause::NAMES.into_iter().enumerate() {
        let scope = scope.with("cause", name);
        scope.set(
            "cause",
            "1 for the reason why work is held back, or is not.",
            index == signal.cause.index(),
        );
        // The facade counts in whole numbers. The fractions add up in the signal, so none is lost.
        scope.count(
            "cause_seconds_total",
            "Time spent under each cause.",
            signal.cause_times.0[index].as_secs(),
        );
    }
    for mode in Mode::ALL {
        let help = "1 for the default law's mode.";
        scope.with("mode", mode.as_str()).set("mode", help, signal.mode == Some(mode));
    }
    let help = "The requests that the resource works on at once, as learned.";
    scope.set("capacity", help, signal.capacity.unwrap_or(f64::NAN));
    for (priority, limit) in Priority::ALL.into_iter().zip(signal.concurrency_limits) {
        let help = "The work in flight from which the priority's requests wait or are refused.";
        let limit = limit.map_or(f64::INFINITY, |limit| limit as f64);
        scope.with("priority", priority.as_str()).set("concurrency_limit", help, limit);
    }
}

/// A series cannot be withdrawn, and 0 would read as a very good latency.
fn seconds(duration: Option<Duration>) -> f64 {
    duration.map_or(f64::NAN, |duration| duration.as_secs_f64())
}
