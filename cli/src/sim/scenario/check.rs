//! The rules of a scenario that involve more than one value.

use std::collections::BTreeMap;
use std::ops::Range;

use tidegate::ManualClock;
use toml::Spanned;

use super::file::{Backend, Distribution, MAX_CLASSES, RESERVED, Scenario, Traffic};
use super::values::{Length, Time};

/// Each has a row in the report, and histograms of its own.
const MAX_TRAFFIC_TABLES: usize = 1000;
/// Each is a whole run.
const MAX_VARIANTS: usize = 8;
/// Each looks at every request.
const MAX_EXPECTATIONS: usize = 100;

/// The place and the cause of a fault.
type Fault = (Range<usize>, String);

fn require(holds: bool, span: Range<usize>, message: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err((span, message.to_owned())) }
}

fn at_most(mut spans: impl Iterator<Item = Range<usize>>, limit: usize, what: &str) -> Result<(), Fault> {
    spans.nth(limit).map_or(Ok(()), |span| Err((span, format!("a scenario has at most {limit} {what}"))))
}

pub fn across_keys(scenario: &Scenario) -> Result<(), Fault> {
    at_most(scenario.traffic.keys().map(Spanned::span), MAX_TRAFFIC_TABLES, "[traffic] tables")?;
    at_most(scenario.variants.keys().map(Spanned::span), MAX_VARIANTS, "variants")?;
    at_most(scenario.expect.iter().map(Spanned::span), MAX_EXPECTATIONS, "[[expect]] tables")?;
    require(!scenario.traffic.is_empty(), 0..0, "there is no traffic: add a [traffic.NAME] table")?;
    let has_trace = scenario.traffic.values().any(|traffic| traffic.trace.is_some());
    require(has_trace || scenario.duration.is_some(), 0..0, "`duration` is needed unless there is a trace")?;
    backend(&scenario.backend)?;
    engines(scenario)?;
    let (mut classes, mut counts) = (0, BTreeMap::new());
    for (name, table) in &scenario.traffic {
        let class = table.class.as_ref().unwrap_or(name);
        known(class, "class", scenario.classes.keys().map(|name| name.get_ref().as_str()))?;
        traffic(name.span(), table)?;
        let waits = table.wait.or(scenario.callers.wait).is_some_and(|wait| wait.0 > 0);
        let message = "callers with `keys` and `charge_cost` cannot wait: set `wait = \"0s\"`";
        require(!(waits && table.keys.is_some() && table.charge_cost), name.span(), message)?;
        match counts.insert(class, table.count.0) {
            None => classes += table.count.0 * scenario.replicas.0,
            Some(count) => {
                require(count == table.count.0, name.span(), "tables of one class need the same `count`")?
            }
        }
        let message = format!("classes times replicas reach {classes} here: at most {MAX_CLASSES}");
        require(classes <= MAX_CLASSES, name.span(), &message)?;
    }
    expectations(scenario)
}

fn known<'a>(name: &Spanned<String>, kind: &str, names: impl Iterator<Item = &'a str>) -> Result<(), Fault> {
    crate::sim::names::find(name.get_ref(), kind, names)
        .map(drop)
        .map_err(|cause| (name.span(), cause.to_string()))
}

fn repeats(lasts: Length, every: Option<Length>, span: Range<usize>) -> Result<(), Fault> {
    require(every.is_none_or(|every| every.0 > lasts.0), span, "`every` must be longer than `lasts`")
}

fn backend(backend: &Backend) -> Result<(), Fault> {
    if let Some(spread) = &backend.spread {
        let lognormal = backend.distribution == Distribution::Lognormal;
        require(lognormal, spread.span(), "`spread` is for the lognormal distribution only")?;
    }
    let mut previous = 0;
    for spanned in &backend.changes {
        let change = spanned.get_ref();
        let sets_some = change.workers.is_some() || change.service_time.is_some() || change.errors.is_some();
        require(sets_some, spanned.span(), "a change needs `workers`, `service_time` or `errors`")?;
        require(change.at.0 >= previous, spanned.span(), "changes must be in order of `at`")?;
        previous = change.at.0;
    }
    backend
        .stalls
        .iter()
        .try_for_each(|stall| repeats(stall.get_ref().lasts, stall.get_ref().every, stall.span()))
}

fn engines(scenario: &Scenario) -> Result<(), Fault> {
    for name in scenario.variants.keys() {
        let reserved = RESERVED.contains(&name.get_ref().as_str());
        let message = format!("a variant needs a name other than {}", RESERVED.join(", "));
        require(!reserved, name.span(), &message)?;
    }
    // Only an engine knows which class settings are valid.
    let builder = scenario.engine.clone().unwrap_or_default().builder().clock(ManualClock::new());
    let (engine, _controller) = builder.build_manual().map_err(|error| (0..0, error.to_string()))?;
    for (name, class) in &scenario.classes {
        class.build(&engine, name.get_ref()).map_err(|error| (name.span(), error.to_string()))?;
    }
    Ok(())
}

fn traffic(span: Range<usize>, traffic: &Traffic) -> Result<(), Fault> {
    let has_curve = traffic.rate.is_some() || !traffic.changes.is_empty();
    let has_trace = traffic.trace.is_some();
    let columns = [&traffic.time_column, &traffic.cost_column, &traffic.count_column, &traffic.rate_column];
    let describes_trace = columns.iter().any(|name| name.is_some())
        || traffic.time_unit.is_some()
        || traffic.date_order.is_some()
        || traffic.exact_times;
    for (holds, message) in [
        (
            has_curve || has_trace || traffic.pulses.is_some(),
            "traffic needs `rate`, `changes`, `pulses` or `trace`",
        ),
        (!(has_curve && has_trace), "`trace` takes the place of `rate` and `changes`: remove them"),
        (has_trace || !describes_trace, "the keys for columns and times need a `trace`"),
        (
            traffic.count_column.is_none() || traffic.rate_column.is_none(),
            "give `count_column` or `rate_column`, not both",
        ),
        (traffic.cost_column.is_some() || traffic.cost_unit.is_none(), "`cost_unit` needs a `cost_column`"),
    ] {
        require(holds, span.clone(), message)?;
    }
    let mut settled = 0;
    for change in &traffic.changes {
        let message =
            format!("changes must be in order of `at`, and the one before ends at {}", Time(settled));
        require(change.get_ref().at.0 >= settled, change.span(), &message)?;
        settled = change.get_ref().at.0 + change.get_ref().ramp.0;
    }
    traffic
        .pulses
        .iter()
        .try_for_each(|pulses| repeats(pulses.get_ref().lasts, pulses.get_ref().every, pulses.span()))
}

fn expectations(scenario: &Scenario) -> Result<(), Fault> {
    let before_the_end = |from: Time, span: Range<usize>| match scenario.duration {
        Some(Length(end)) if from.0 >= end => {
            Err((span, format!("{from} is not before the end, {}", Time(end))))
        }
        _ => Ok(()),
    };
    let mut measure_from = Time(0);
    if let Some(from) = &scenario.measure_from {
        measure_from = *from.get_ref();
        before_the_end(measure_from, from.span())?;
    }
    for spanned in &scenario.expect {
        let expect = spanned.get_ref();
        if let Some(class) = &expect.class {
            known(class, "class with traffic", scenario.traffic.keys().map(|name| name.get_ref().as_str()))?;
        }
        if let Some(name) = &expect.limiter {
            known(name, "limiter", scenario.limiters().into_iter())?;
        }
        let from = expect.from.unwrap_or(measure_from);
        before_the_end(from, spanned.span())?;
        let message = format!("`until` must be later than the start, {from}");
        require(expect.until.is_none_or(|until| until.0 > from.0), spanned.span(), &message)?;
        let message = "an expectation needs a bound, such as `min_success`";
        require(expect.bounds().next().is_some(), spanned.span(), message)?;
    }
    Ok(())
}
