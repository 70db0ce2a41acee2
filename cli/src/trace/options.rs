//! What a user can say about a file, where the file itself does not.

use anyhow::{Result, ensure};
use regex::bytes::{Regex, RegexBuilder};
use regex::regex;

use super::time::Unit;

/// In place of a column's name: the file has no such column.
pub const NO_COLUMN: &str = "none";

/// Which moment of a request its time is.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Stamp {
    #[default]
    Arrival,
    Response,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Who reads the file. It decides how a question names a setting, and whether durations are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Command {
    #[default]
    Log,
    Scenario,
    Demo,
}

/// A column is given by name, in any case, or by number from 1.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(requires = "log", conflicts_with = "scenario")]
#[command(next_help_heading = "Reading a log")]
pub struct Options {
    /// A regular expression for a request's line, with the named groups time (or start), duration, method, path, status and key.
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    pub pattern: Option<Regex>,
    /// The column or field of times, by name or by number from 1.
    #[arg(long, value_name = "NAME")]
    pub time_column: Option<String>,
    /// The unit of times that are plain numbers: ns, us, ms, s, min, h or days.
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<Unit>,
    /// How to read a date such as 01/02/2024.
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// Which moment of a request the time is.
    #[arg(long, value_name = "MOMENT")]
    pub time_is: Option<Stamp>,
    /// Take the times as exact, even if they are whole seconds.
    #[arg(long)]
    pub exact_times: bool,
    /// The column or field of paths, or "none".
    #[arg(long, value_name = "NAME")]
    pub path_column: Option<String>,
    /// The column or field of durations, or "none".
    #[arg(long, value_name = "NAME")]
    pub duration_column: Option<String>,
    /// The unit of durations that are plain numbers.
    #[arg(long, value_name = "UNIT")]
    pub duration_unit: Option<Unit>,
    /// The column or field that has the value of a rule's `key_header`, or "none".
    #[arg(long, value_name = "NAME")]
    pub key_column: Option<String>,
    /// The column that counts the requests of each interval, or "none" if each row is one request.
    #[arg(long, value_name = "NAME")]
    pub count_column: Option<String>,
    /// The column that has the requests a second of each interval.
    #[arg(long, value_name = "NAME", conflicts_with = "count_column")]
    pub rate_column: Option<String>,
    #[arg(skip)]
    pub cost_column: Option<String>,
    /// What counts may add up to, if that is less than the reader's own limit.
    #[arg(skip)]
    pub max_counted: Option<u64>,
    #[arg(skip)]
    pub command: Command,
}

impl Options {
    /// The end of a remedy, such as `, or pass --time-unit ms`. The demo has no settings.
    pub fn or_set(&self, key: &str, value: &str) -> String {
        match self.command {
            Command::Log => format!(", or pass --{} {value}", key.replace('_', "-")),
            Command::Scenario => format!(", or set {key} = \"{value}\""),
            Command::Demo => String::new(),
        }
    }

    /// Whether a setting says if a row is one request or several.
    pub fn names_counts(&self) -> bool {
        self.count_column.is_some() || self.rate_column.is_some()
    }

    pub fn wants_durations(&self) -> bool {
        self.duration_column.as_deref() != Some(NO_COLUMN)
    }

    /// A server's log has fixed fields, so a setting for a column would silently do nothing.
    pub fn refuse_columns(&self, format: &str, may_name_duration: bool) -> Result<()> {
        let duration = self.duration_column.as_ref().filter(|_| !may_name_duration);
        let named = [&self.path_column, &self.count_column, &self.rate_column, &self.key_column];
        let given = named.into_iter().flatten().chain(duration).find(|name| *name != NO_COLUMN);
        let is_unset = given.is_none() && self.time_unit.is_none();
        ensure!(
            is_unset,
            "this log's format is {format}, which has no column to choose: remove the setting, or use --pattern"
        );
        Ok(())
    }
}

fn parse_pattern(text: &str) -> Result<Regex> {
    let pattern = RegexBuilder::new(text).unicode(false).build()?;
    let names = || pattern.capture_names().flatten();
    let known = regex!("^((time|start|duration)(_(s|ms|us|ns))?|method|path|status|key)$");
    ensure!(
        names().all(|name| known.is_match(name)) && names().any(|name| regex!("^time|^start").is_match(name)),
        "it needs a group (?<time>...) or (?<start>...), and may have duration, method, path, status and key. \
         A name may end in a unit, as duration_ms does"
    );
    Ok(pattern)
}
