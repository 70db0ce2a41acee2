//! The tables of a scenario.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tidegate::config::{ClassConfig, EngineConfig};
use toml::Spanned;

use super::values::{self, Count, Demand, Length, MILLISECOND, Number, Percent, Positive, SECOND, Time};
use crate::trace::{DateOrder, Unit};

/// The limiters of every scenario, whose names a variant cannot take.
pub const RESERVED: [&str; 6] = ["none", "fixed", "counter", "classic", "default", "configured"];
pub const MAX_CLASSES: usize = 100_000;
const MAX_REPLICAS: usize = 100;
pub const MAX_WORKERS: usize = 1_000_000;
const MAX_KEYS: usize = 1_000_000_000;
/// Each retry doubles the backoff.
const MAX_RETRIES: usize = 10;

type Named<T> = BTreeMap<Spanned<String>, T>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Checked before the rest.
    #[serde(rename = "version")]
    pub _version: Option<i64>,
    #[serde(default)]
    pub description: String,
    pub duration: Option<Length>,
    pub measure_from: Option<Spanned<Time>>,
    pub seed: Option<u64>,
    #[serde(default)]
    pub replicas: Count<1, MAX_REPLICAS>,
    pub trace_speed: Option<Positive>,
    pub backend: Backend,
    #[serde(default)]
    pub callers: Callers,
    pub engine: Option<EngineConfig>,
    #[serde(default)]
    pub variants: Named<EngineConfig>,
    pub classes: Named<ClassConfig>,
    pub traffic: Named<Traffic>,
    #[serde(default)]
    pub expect: Vec<Spanned<Expect>>,
}

impl Scenario {
    /// Every limiter, in the order of a comparison.
    pub fn limiters(&self) -> Vec<&str> {
        let built_in = RESERVED.into_iter().filter(|name| *name != "configured" || self.engine.is_some());
        built_in.chain(self.variants.keys().map(|name| name.get_ref().as_str())).collect()
    }

    /// The name of the run that uses `[engine]`.
    pub fn own_limiter(&self) -> &'static str {
        if self.engine.is_some() { "configured" } else { "default" }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    pub workers: Count<1, MAX_WORKERS>,
    pub service_time: Length,
    #[serde(default, deserialize_with = "values::in_any_case")]
    pub distribution: Distribution,
    pub spread: Option<Spanned<Number<0, 3>>>,
    pub queue_limit: Option<Count<0, 1_000_000_000>>,
    #[serde(default, deserialize_with = "values::in_any_case")]
    pub queue_order: QueueOrder,
    #[serde(default)]
    pub cancels: bool,
    pub slowdown: Option<Number<0, 1000>>,
    pub max_slowdown: Option<Number<1, 1000>>,
    #[serde(default)]
    pub errors: Percent,
    #[serde(default)]
    pub changes: Vec<Spanned<BackendChange>>,
    #[serde(default)]
    pub stalls: Vec<Spanned<Stall>>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    #[default]
    Lognormal,
    Exponential,
    Constant,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueOrder {
    #[default]
    Fifo,
    Lifo,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BackendChange {
    pub at: Time,
    pub workers: Option<Count<0, MAX_WORKERS>>,
    pub service_time: Option<Length>,
    pub errors: Option<Percent>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stall {
    pub at: Time,
    pub lasts: Length,
    pub every: Option<Length>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Callers {
    pub deadline: Length,
    pub retries: Count<0, MAX_RETRIES>,
    pub backoff: Time,
    pub wait: Option<Time>,
}

impl Default for Callers {
    fn default() -> Self {
        Self { deadline: Length(SECOND), retries: Count(0), backoff: Time(100 * MILLISECOND), wait: None }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Traffic {
    /// The table's own name when absent.
    pub class: Option<Spanned<String>>,
    pub keys: Option<Count<1, MAX_KEYS>>,
    pub rate: Option<Demand>,
    #[serde(default)]
    pub changes: Vec<Spanned<RateChange>>,
    pub pulses: Option<Spanned<Pulses>>,
    pub trace: Option<PathBuf>,
    pub time_column: Option<String>,
    pub time_unit: Option<Unit>,
    pub date_order: Option<DateOrder>,
    #[serde(default)]
    pub exact_times: bool,
    pub count_column: Option<String>,
    pub rate_column: Option<String>,
    pub cost_column: Option<String>,
    pub cost_unit: Option<Positive>,
    pub cost: Option<Number<0, 1_000_000>>,
    #[serde(default)]
    pub charge_cost: bool,
    #[serde(default)]
    pub count: Count<1, MAX_CLASSES>,
    pub skew: Option<Number<0, 10>>,
    pub retries: Option<Count<0, MAX_RETRIES>>,
    pub wait: Option<Time>,
    #[serde(default)]
    pub untimed: bool,
    /// A rule's `wait`, in a forecast.
    #[serde(skip)]
    pub longest_wait: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateChange {
    pub at: Time,
    pub rate: Demand,
    #[serde(default)]
    pub ramp: Time,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pulses {
    #[serde(default)]
    pub at: Time,
    pub rate: Demand,
    pub lasts: Length,
    pub every: Option<Length>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    pub limiter: Option<Spanned<String>>,
    pub class: Option<Spanned<String>>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    pub min_success: Option<Percent>,
    pub max_success: Option<Percent>,
    pub min_rejected: Option<Percent>,
    pub max_rejected: Option<Percent>,
    pub min_goodput: Option<Percent>,
    pub max_p99: Option<Time>,
    pub max_wait_p99: Option<Time>,
}

impl Expect {
    /// Each with its key, and in percent or milliseconds.
    pub fn bounds(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let shares =
            [self.min_success, self.max_success, self.min_rejected, self.max_rejected, self.min_goodput];
        let times = [self.max_p99, self.max_wait_p99].map(|limit| Some(values::millis(limit?.0)));
        let limits = shares.map(|limit| Some(limit?.0)).into_iter().chain(times);
        let keys = "min_success max_success min_rejected max_rejected min_goodput max_p99 max_wait_p99";
        keys.split(' ').zip(limits).filter_map(|(key, limit)| Some((key, limit?)))
    }
}
