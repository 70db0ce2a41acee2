//! Reads a log, and gives each request its class by a config's own rules.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tidegate::ManualClock;
use tidegate::config::{Config, LiveConfig, read_text};

use super::routes::Templates;
use super::settings::Settings;
use crate::terminal::{printable, shown};
use crate::trace::{Arrival, Router, Trace};

/// The name of the requests that are exempt, or that match no rule. A class cannot have it.
const UNGUARDED: &str = "";
/// The route of a request whose class is on another engine.
const ELSEWHERE: u32 = u32::MAX;

/// A log whose requests have classes.
pub struct Classified {
    /// Each `route` is an index into `names`, or `ELSEWHERE`.
    pub trace: Trace,
    /// One of them is no class in `settings`: that of the unguarded requests.
    pub names: Vec<String>,
    pub settings: Settings,
    /// The config that was made up, if none was given.
    pub starter: Option<String>,
    pub notes: Vec<String>,
}

impl Classified {
    /// The requests that reach the simulated backend. There is at least one.
    pub fn replayed(&self) -> Cow<'_, [Arrival]> {
        let (all, is_here) = (&self.trace.arrivals, |arrival: &Arrival| arrival.route != ELSEWHERE);
        if all.iter().all(is_here) { all.into() } else { all.iter().copied().filter(is_here).collect() }
    }
}

struct Rules {
    live: LiveConfig,
    /// In order.
    names: Vec<String>,
    settings: Settings,
}

impl Rules {
    fn new(text: &str, engine: Option<&str>) -> Result<Self> {
        let config: Config = text.parse()?;
        let settings = Settings::new(&config.to_string(), engine)?;
        let (live, _controllers) = LiveConfig::start_manual_all(config, ManualClock::new())?;
        let names = [UNGUARDED.to_owned()].into_iter().chain(settings.classes.keys().cloned()).collect();
        Ok(Self { live, names, settings })
    }

    fn class_of(&self, method: &str, path: &str) -> u32 {
        let class = self.live.class_for(if method.is_empty() { "GET" } else { method }, path);
        let name = class.as_ref().map_or(UNGUARDED, |class| class.name());
        self.names.binary_search_by(|known| known.as_str().cmp(name)).map_or(ELSEWHERE, |index| index as u32)
    }

    fn into_classified(mut self, trace: Trace, starter: Option<String>, notes: Vec<String>) -> Classified {
        let mut spellings = (1..).map(|depth| format!("{}no class{}", "(".repeat(depth), ")".repeat(depth)));
        self.names[0] = spellings.find(|name| !self.settings.classes.contains_key(name)).unwrap_or_default();
        Classified { trace, names: self.names, settings: self.settings, starter, notes }
    }
}

/// Reads the log, and numbers its requests by the router that it is given.
pub type Log<'a> = &'a dyn Fn(Router<'_>) -> Result<Trace>;

pub fn by_config(log: Log<'_>, path: &Path, engine: Option<&str>) -> Result<Classified> {
    let rules = Rules::new(&read_text(path)?, engine).with_context(|| shown(path))?;
    let (mut has_paths, mut has_methods) = (false, false);
    let trace = log(&mut |method, path| {
        has_paths |= !path.is_empty();
        has_methods |= !method.is_empty();
        rules.class_of(method, path)
    })?;
    let requests = requests_by_route(&trace, rules.names.len());
    let elsewhere = trace.arrivals.len() as u64 - requests.iter().sum::<u64>();
    ensure!(
        requests[1..].iter().any(|&count| count > 0),
        "no rule in {} gives any request a class of the engine{}: end it with a [[rules]] table that has only a `class`",
        shown(path),
        if has_paths { "" } else { ", as the log has no paths" }
    );
    let mut notes = vec![format!("Classes: by the rules in {}.", shown(path))];
    let idle: Vec<&str> = rules
        .names
        .iter()
        .zip(requests)
        .skip(1)
        .filter(|class| class.1 == 0)
        .map(|class| &**class.0)
        .collect();
    for (applies, note) in [
        (!has_paths, "The log has no paths, so only a rule with no route can match.".to_owned()),
        (has_paths && !has_methods, "The log has no methods, so every request counts as a GET.".to_owned()),
        (
            elsewhere > 0,
            format!(
                "Requests that are left out, as their classes are on other engines: {elsewhere} (--engine)."
            ),
        ),
        (!idle.is_empty(), format!("Classes with no request in the log: {}.", printable(&idle.join(", ")))),
    ] {
        if applies {
            notes.push(note);
        }
    }
    notes.extend(rules.settings.notes.iter().cloned());
    Ok(rules.into_classified(trace, None, notes))
}

pub fn by_busiest_routes(log: Log<'_>) -> Result<Classified> {
    let mut templates = Templates::default();
    let mut trace = log(&mut |_, path| templates.number(path))?;
    let starter = templates.config(&requests_by_route(&trace, templates.paths.len()));
    let rules = Rules::new(&starter, None)?;
    let classes: Vec<u32> = templates.paths.iter().map(|path| rules.class_of("", path)).collect();
    trace.arrivals.iter_mut().for_each(|arrival| arrival.route = classes[arrival.route as usize]);
    let note = match templates.paths.iter().all(String::is_empty) {
        true => "Classes: one, as the log has no paths (--path-column).",
        false => "Classes: the busiest routes, all with normal priority (--config).",
    };
    Ok(rules.into_classified(trace, Some(starter), vec![note.to_owned()]))
}

fn requests_by_route(trace: &Trace, routes: usize) -> Vec<u64> {
    let mut requests = vec![0; routes];
    for arrival in trace.arrivals.iter().filter(|arrival| arrival.route != ELSEWHERE) {
        requests[arrival.route as usize] += 1;
    }
    requests
}
