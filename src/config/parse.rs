//! From text to a value, with errors that point at the key.

use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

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
    toml::from_str(text).map_err(|error| match DeTable::parse(text) {
        Ok(document) => value_error(text, document, &error),
        Err(_) => syntax_error(text, &error),
    })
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

/// A key or an array item of the document.
struct Place<'a> {
    /// As in `classes.checkout.burst` or `rules[2].route`. Empty for the whole document.
    path: String,
    value: &'a Spanned<DeValue<'a>>,
    key_span: Option<Range<usize>>,
}

impl<'a> Place<'a> {
    fn children(&self) -> Box<dyn Iterator<Item = Place<'a>> + '_> {
        match self.value.get_ref() {
            DeValue::Table(table) => Box::new(table.iter().map(|(key, value)| Place {
                path: joined(&self.path, ".", &Key(key.get_ref()).to_string()),
                value,
                key_span: Some(key.span()),
            })),
            DeValue::Array(items) => Box::new(items.iter().enumerate().map(|(index, value)| Place {
                path: format!("{}[{index}]", self.path),
                value,
                key_span: None,
            })),
            _ => Box::new(std::iter::empty()),
        }
    }

    /// The outermost place below this one whose key or value is exactly `span`.
    fn find(&self, span: &Range<usize>) -> Option<Place<'a>> {
        self.children().find_map(|child| {
            let is_here = child.value.span() == *span || child.key_span.as_ref() == Some(span);
            if is_here { Some(child) } else { child.find(span) }
        })
    }

    /// The innermost place below this one whose path starts `message`.
    fn named_by(&self, message: &str) -> Option<Place<'a>> {
        let find = |same: fn(&str, &str) -> bool| {
            self.children().find(|child| {
                let parts = message.split_at_checked(child.path.len());
                parts.is_some_and(|(path, rest)| same(path, &child.path) && rest.starts_with([':', '.', '[']))
            })
        };
        // A priority that is used as a key may be written in any case.
        let child = find(|a, b| a == b).or_else(|| find(str::eq_ignore_ascii_case))?;
        child.named_by(message).or(Some(child))
    }
}

fn value_error(text: &str, document: Spanned<DeTable<'_>>, error: &toml::de::Error) -> ConfigError {
    let document = Spanned::new(document.span(), DeValue::Table(document.into_inner()));
    let root = Place { path: String::new(), value: &document, key_span: None };
    let place = error.span().and_then(|span| root.find(&span)).unwrap_or(root);

    // A check across keys can only fail on their whole table, since `serde` has no positions. Its
    // message starts with the path from that table to the key at fault.
    let with_path = joined(&place.path, ".", error.message());
    if let Some(culprit) = place.named_by(&with_path) {
        return ConfigError::at(text, culprit.value.span(), with_path);
    }
    let message = joined(&place.path, ": ", &reworded(error.message()));
    match error.span().filter(|span| *span != document.span()) {
        Some(span) => ConfigError::at(text, span, message),
        None => ConfigError::new(message),
    }
}

fn joined(path: &str, separator: &str, rest: &str) -> String {
    if path.is_empty() { rest.to_owned() } else { format!("{path}{separator}{rest}") }
}

/// Puts `serde`'s messages in TOML's words, and adds the nearest valid word.
fn reworded(message: &str) -> String {
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        let parts = message.strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected "));
        if let Some((given, expected)) = parts {
            let nearest = suggestion(given, expected.split('`').skip(1).step_by(2));
            return format!("unknown {noun} `{given}`{nearest}; expected {expected}");
        }
    }
    const WORDS: [(&str, &str); 3] = [
        ("missing field ", "missing key "),
        ("invalid type: map,", "invalid type: table,"),
        ("invalid type: sequence,", "invalid type: array,"),
    ];
    const TYPES: [(&str, &str); 5] = [
        ("expected u32", "expected a whole number from 0 to 4294967295"),
        ("expected i64", "expected a whole number"),
        ("expected f64", "expected a number"),
        ("expected a map", "expected a [table]"),
        ("expected a sequence", "expected an array, or tables with [[double brackets]]"),
    ];
    let mut message = message.to_owned();
    if let Some((from, to)) = WORDS.iter().find(|(from, _)| message.starts_with(from)) {
        message.replace_range(..from.len(), to);
    }
    if let Some((from, to)) = TYPES.iter().find(|(from, _)| message.ends_with(from)) {
        message.replace_range(message.len() - from.len().., to);
    }
    message
}
