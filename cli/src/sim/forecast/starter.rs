//! A config for a log's busiest routes, which is safe to deploy as it is.

use std::collections::BTreeMap;

use anyhow::Result;

use super::routes::{self, Templates};
use super::settings::Settings;
use crate::trace::Arrival;

const HEALTH_CHECKS: [&str; 5] = ["/health", "/healthz", "/livez", "/readyz", "/grpc.health.v1.Health/*"];
/// A method gets a class of its own if it takes this many times as long as its route's usual one, or the reverse,
const OTHER_COST: f64 = 3.0;
/// by this many requests at least.
const ENOUGH_REQUESTS: u64 = 10;
/// Seconds. Logs round shorter durations, so their ratios mean nothing.
const RESOLUTION: f32 = 1e-3;

/// A method, or none for all, and a route, or none for all.
type Condition<'a> = (&'a str, &'a str);

/// Each `route` of `arrivals` is the number of a template.
pub fn config(templates: &Templates, arrivals: &[Arrival]) -> Result<String> {
    let mut requests = vec![0; templates.all.len()];
    arrivals.iter().for_each(|arrival| requests[arrival.route as usize] += 1);
    let paths = templates.all.iter().map(|(_, path)| path.as_str()).zip(requests);
    let is_check = |path: &str| HEALTH_CHECKS.contains(&path) || path.starts_with("/grpc.health.v1.Health");
    let routes = routes::busiest(paths.filter(|(path, _)| !is_check(path)).collect());
    let routes: Vec<Condition<'_>> =
        routes.iter().map(|route| ("", route.as_str())).chain([("", "")]).collect();

    // For each rule and method: the requests, and the sum of the logarithms of their durations.
    let by_route = Settings::new(&text(&routes), None)?;
    let rules: Vec<u32> = templates.all.iter().map(|(_, path)| by_route.rule_for("", path)).collect();
    let mut costs = vec![BTreeMap::<&str, (u64, f64)>::new(); by_route.rules.len()];
    for arrival in arrivals.iter().filter(|arrival| !arrival.took.is_nan()) {
        let template = arrival.route as usize;
        let (count, sum) = costs[rules[template] as usize].entry(templates.all[template].0).or_default();
        (*count, *sum) = (*count + 1, *sum + f64::from(arrival.took.max(RESOLUTION).ln()));
    }
    let mut conditions = Vec::new();
    for (&(_, route), methods) in routes.iter().zip(&costs[HEALTH_CHECKS.len()..]) {
        let mean = |&(count, sum): &(u64, f64)| sum / count as f64;
        let usual = methods.values().max_by_key(|cost| cost.0).map_or(0.0, mean);
        let differs =
            |cost: &(u64, f64)| cost.0 >= ENOUGH_REQUESTS && (mean(cost) - usual).abs() > OTHER_COST.ln();
        let apart = methods.iter().filter(|(method, cost)| !method.is_empty() && differs(cost));
        conditions.extend(apart.map(|(&method, _)| (method, route)).chain([("", route)]));
    }
    Ok(text(&conditions))
}

/// The last of the `conditions` is for all requests.
fn text(conditions: &[Condition<'_>]) -> String {
    let mut classes = String::from(
        "# It only counts what it would refuse. Remove `shadow` to enforce.\n[engine]\nshadow = true\n\n\
         # A log cannot tell what matters. Make \"critical\" what must survive, and \"bulk\" what can wait.\n[classes]\n",
    );
    let mut rules =
        HEALTH_CHECKS.map(|route| format!("\n[[rules]]\nroute = \"{route}\"\nexempt = true\n")).concat();
    let rest = if conditions.iter().all(|(_, route)| route.is_empty()) { "requests" } else { "other" };
    for (method, route) in conditions {
        let class = format!("{method} {}", if route.is_empty() { rest } else { route });
        classes += &format!("\"{}\" = {{ priority = \"normal\" }}\n", class.trim());
        rules += "\n[[rules]]\n";
        let keys = [("method", *method), ("route", route), ("class", class.trim())];
        rules.extend(
            keys.iter().filter(|key| !key.1.is_empty()).map(|(key, value)| format!("{key} = \"{value}\"\n")),
        );
    }
    classes + &rules
}
