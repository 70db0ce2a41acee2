//! Reads a log, and gives each request its class by a config's own rules.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tidegate::config::read_text;

use super::routes::Templates;
use super::settings::{Rule, Settings};
use super::starter;
use crate::terminal::{printable, shown};
use crate::trace::{Router, Trace};

/// A log whose requests have classes.
pub struct Classified {
    /// Only the requests that reach the simulated backend, of which there is one at least. Each `route` is an
    /// index into `rows`.
    pub trace: Trace,
    /// The table's rows. The requests of one have the same class, and are treated alike.
    pub rows: Vec<(String, Rule)>,
    pub settings: Settings,
    /// The config that was made up, if none was given.
    pub starter: Option<String>,
    pub notes: Vec<String>,
}

impl Classified {
    /// Each `route` of the trace is the number of a rule.
    fn new(mut trace: Trace, settings: Settings, starter: Option<String>, mut notes: Vec<String>) -> Self {
        let mut spellings = (1..).map(|depth| format!("{}no class{}", "(".repeat(depth), ")".repeat(depth)));
        let exempt = spellings.find(|name| !settings.classes.contains_key(name)).unwrap_or_default();
        let mut rows: Vec<(String, Rule)> = Vec::new();
        let row_of = |rule: &Rule| {
            let mut name = rule.class.clone().unwrap_or_else(|| exempt.clone());
            name.extend(rule.untimed.then_some(" (untimed)"));
            name.extend(rule.wait.map(|wait| format!(" (wait {wait})")));
            let row = rows.iter().position(|row| row.0 == name).unwrap_or(rows.len());
            rows.extend((row == rows.len()).then(|| (name, rule.clone())));
            rule.class.as_ref().is_none_or(|class| settings.classes.contains_key(class)).then_some(row as u32)
        };
        let row_by_rule: Vec<Option<u32>> = settings.rules.iter().map(row_of).collect();
        let (all, mut lacks_keys) = (trace.arrivals.len(), false);
        trace.arrivals.retain_mut(|arrival| {
            let is_keyed = settings.rules[arrival.route as usize].key_header.is_some();
            lacks_keys |= is_keyed && arrival.key == 0;
            arrival.key *= u32::from(is_keyed);
            row_by_rule[arrival.route as usize].map(|row| arrival.route = row).is_some()
        });
        let elsewhere = all - trace.arrivals.len();
        let left_out = "Requests that are left out, as their classes are on other engines";
        notes.extend((elsewhere > 0).then(|| format!("{left_out}: {elsewhere} (--engine).")));
        notes.extend(lacks_keys.then(|| "The log has no keys for `key_header` (--key-column).".into()));
        Self { trace, rows, settings, starter, notes }
    }
}

/// Reads the log, and numbers its requests by the router that it is given.
pub type Log<'a> = &'a dyn Fn(Router<'_>) -> Result<Trace>;

pub fn by_config(log: Log<'_>, path: &Path, engine: Option<&str>) -> Result<Classified> {
    let settings = Settings::new(&read_text(path)?, engine).with_context(|| shown(path))?;
    let (mut has_paths, mut has_methods) = (false, false);
    let trace = log(&mut |method, path| {
        has_paths |= !path.is_empty();
        has_methods |= !method.is_empty();
        settings.rule_for(method, path)
    })?;
    let class_of = |rule: u32| settings.rules[rule as usize].class.as_deref();
    let mut idle = BTreeSet::from_iter(settings.classes.keys().map(String::as_str));
    for class in trace.arrivals.iter().filter_map(|arrival| class_of(arrival.route)) {
        idle.remove(class);
    }
    ensure!(
        idle.len() < settings.classes.len(),
        "no rule in {} gives any request a class of the engine{}: end it with a [[rules]] table that has only a `class`",
        shown(path),
        if has_paths { "" } else { ", as the log has no paths" }
    );
    let idle = printable(&Vec::from_iter(idle).join(", "));
    let notes = [
        (true, format!("Classes: by the rules in {}.", shown(path))),
        (!has_paths, "The log has no paths, so only a rule with no route can match.".into()),
        (has_paths && !has_methods, "The log has no methods, so every request counts as a GET.".into()),
        (!idle.is_empty(), format!("Classes with no request in the log: {idle}.")),
        (settings.had_shadow, "Shadow mode is left out, to show what enforcing would do.".into()),
    ];
    let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    Ok(Classified::new(trace, settings, None, notes))
}

pub fn by_busiest_routes(log: Log<'_>) -> Result<Classified> {
    let mut templates = Templates::default();
    let mut trace = log(&mut |method, path| templates.number(method, path))?;
    let starter = starter::config(&templates, &trace.arrivals)?;
    let settings = Settings::new(&starter, None)?;
    let rules: Vec<u32> =
        templates.all.iter().map(|(method, path)| settings.rule_for(method, path)).collect();
    trace.arrivals.iter_mut().for_each(|arrival| arrival.route = rules[arrival.route as usize]);
    let note = match templates.all.iter().all(|(_, path)| path.is_empty()) {
        true => "Classes: one, as the log has no paths (--path-column).",
        false => "Classes: the busiest routes, all with normal priority (--config).",
    };
    Ok(Classified::new(trace, settings, Some(starter), vec![note.to_owned()]))
}
