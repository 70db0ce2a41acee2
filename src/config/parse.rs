//! From text to a value, with errors that point at the key.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue, Deserializer};

use super::ConfigError;
use super::read::check_size;
use super::spelling::{Key, suggestion};

/// Parses TOML into any `serde` type, such as an application's own config that holds a
/// [`Config`](super::Config).
///
/// A byte order mark and CRLF line ends are accepted.
///
/// # Errors
/// The text is over 4 MiB, is not TOML, or does not fit `T`. The error has the line, the key and the
/// cause, and for a type with `deny_unknown_fields` the nearest valid key.
///
/// # Examples
/// ```
/// use tidegate::config::{Config, from_toml};
///
/// #[derive(serde::Deserialize)]
/// struct App {
///     port: u16,
///     admission: Config,
/// }
///
/// let app: App = from_toml("port = 80\n[admission.classes.checkout]\npriority = 'critical'")?;
/// # assert_eq!(app.port, 80);
/// # Ok::<(), tidegate::config::ConfigError>(())
/// ```
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    check_size(text.len())?;
    let document = DeTable::parse(text).map_err(|error| syntax_error(text, &error))?;
    serde_path_to_error::deserialize(Deserializer::from(document)).map_err(|error| value_error(text, &error))
}

fn syntax_error(text: &str, error: &toml::de::Error) -> ConfigError {
    let Some(span) = error.span() else {
        return ConfigError::new(format!("not valid TOML: {}", error.message()));
    };
    let from_error = text.get(span.start..).unwrap_or_default();
    let detail = if error.message() == "duplicate key" {
        format!(" `{}`", text.get(span.clone()).unwrap_or_default())
    } else {
        // These look like a quote or a space in an editor, so the cause cannot be seen.
        match from_error.chars().take_while(|&c| c != '\n').find(|&c| is_lookalike(c)) {
            Some(c) => format!("; the line has U+{:04X} in place of a plain quote or space", u32::from(c)),
            None => String::new(),
        }
    };
    ConfigError::at(text, span, format!("not valid TOML: {}{detail}", error.message()))
}

fn is_lookalike(c: char) -> bool {
    matches!(c, '\u{2018}'..='\u{201f}' | '\u{200b}' | '\u{feff}') || (c.is_whitespace() && !c.is_ascii())
}

fn value_error(text: &str, error: &serde_path_to_error::Error<toml::de::Error>) -> ConfigError {
    let mut path = String::new();
    for segment in error.path() {
        match segment {
            Segment::Seq { index } => path = format!("{path}[{index}]"),
            // `toml::Spanned` reads its value through a key of this kind.
            Segment::Map { key } if key.starts_with("$__") => {}
            Segment::Map { key } | Segment::Enum { variant: key } => {
                path = joined(&path, ".", &Key(key).to_string())
            }
            Segment::Unknown => {}
        }
    }
    let error = error.inner();

    // A check across keys can only fail on their whole table, since `serde` has no positions. Its
    // message starts with the path from that table to the key at fault.
    let with_path = joined(&path, ".", error.message());
    let document = DeTable::parse(text).map(|document| DeValue::Table(document.into_inner()));
    let culprit = document.ok().and_then(|document| named_in(&document, &format!(".{with_path}")));
    if let Some((_, span)) = culprit.filter(|(rest, _)| rest + path.len() < with_path.len()) {
        return ConfigError::at(text, span, with_path);
    }
    let message = joined(&path, ": ", &format!("{}{}", error.message(), hint(error.message())));
    match error.span().filter(|_| !path.is_empty()) {
        Some(span) => ConfigError::at(text, span, message),
        None => ConfigError::new(message),
    }
}

/// Follows the path that starts `message`, such as `.rules[1].route`, down from `parent`. Gives the length of
/// the rest of the message, and the span of the innermost value.
fn named_in(parent: &DeValue<'_>, message: &str) -> Option<(usize, Range<usize>)> {
    let (rest, value) = if let DeValue::Array(items) = parent {
        let (index, rest) = message.strip_prefix('[')?.split_once(']')?;
        (rest, items.get(index.parse::<usize>().ok()?)?)
    } else {
        let find = |same: fn(&str, &str) -> bool| {
            parent.as_table()?.iter().find_map(|(key, value)| {
                let step = format!(".{}", Key(key.get_ref()));
                let (start, rest) = message.split_at_checked(step.len())?;
                (same(start, &step) && rest.starts_with([':', '.', '['])).then_some((rest, value))
            })
        };
        // A priority that is used as a key may be written in any case.
        find(|a, b| a == b).or_else(|| find(str::eq_ignore_ascii_case))?
    };
    named_in(value.get_ref(), rest).or(Some((rest.len(), value.span())))
}

fn joined(path: &str, separator: &str, rest: &str) -> String {
    if path.is_empty() { rest.to_owned() } else { format!("{path}{separator}{rest}") }
}

/// What follows `serde`'s own message: the nearest valid word, or how TOML writes a list of tables.
fn hint(message: &str) -> String {
    if message == "invalid type: map, expected a sequence" {
        return " (a list of tables has [[double brackets]])".into();
    }
    let quoted = message.strip_prefix("unknown ").and_then(|rest| rest.split_once('`'));
    match quoted.and_then(|(_, rest)| rest.rsplit_once("`, expected ")) {
        Some((given, valid)) => suggestion(given, valid.split('`').skip(1).step_by(2)),
        None => String::new(),
    }
}
