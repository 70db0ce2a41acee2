//! The series of the congestion signal.

use std::time::Duration;

use super::series::Scope;
use crate::{Cause, Signal, Verdict};

pub(super) fn publish_signal(scope: &Scope, signal: &Signal) {
    scope.set("last_tick_age_seconds", "Time since the last tick.", signal.last_tick_age.as_secs_f64());
    scope.set("tick_seconds", "The current length of a tick.", signal.tick.as_secs_f64());
    scope.flag("stalled", "1 while ticks are overdue, so that rates are frozen.", signal.stalled);
    scope.set("level", "How deep the congestion is, from 0 to 10.", signal.level);
    scope.set("throughput_per_second", "Successes per second.", signal.throughput);
    scope.set("baseline_seconds", "The learned healthy latency.", seconds(signal.baseline));
    scope.set("latency_target_seconds", "The latency target, if one is set.", seconds(signal.latency_target));

    // Prometheus keeps the label `quantile` for summaries.
    let percentiles = [("50", signal.latency_p50), ("90", signal.latency_p90), ("99", signal.latency_p99)];
    for (percentile, latency) in percentiles {
        let help = "Latency of admitted work in the last tick that measured any.";
        scope.with("percentile", percentile).set("latency_seconds", help, seconds(latency));
    }
    for (name, verdict) in [("grow", Verdict::Grow), ("hold", Verdict::Hold), ("cut", Verdict::Cut)] {
        scope.with("verdict", name).flag(
            "verdict",
            "1 for the last tick's verdict.",
            signal.verdict == verdict,
        );
    }
    let causes = [
        ("clear", signal.cause == Cause::Clear),
        ("idle", signal.cause == Cause::Idle),
        ("latency", signal.cause == Cause::Latency),
        ("in_flight", signal.cause == Cause::InFlight),
        ("errors", signal.cause == Cause::Errors),
        ("sensor", matches!(signal.cause, Cause::Sensor(_))),
    ];
    for (name, is_cause) in causes {
        scope.with("cause", name).flag("cause", "1 for the cause of the last tick's verdict.", is_cause);
    }
}

/// A series cannot be withdrawn, and 0 would read as a very good latency.
fn seconds(duration: Option<Duration>) -> f64 {
    duration.map_or(f64::NAN, |duration| duration.as_secs_f64())
}
