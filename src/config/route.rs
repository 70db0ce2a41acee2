//! Patterns over a request's path.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::spelling::Quoted;
use super::units::from_text;

/// A pattern such as `/users/{id}/files/*`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Route {
    written: String,
    segments: Vec<Segment>,
    /// It ends in `*`, so anything may follow the segments.
    is_open: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    Literal(String),
    /// Any one segment. As in axum, it may be empty unless the path ends with it.
    Any,
}

impl Route {
    pub fn matches(&self, path: &str) -> bool {
        let mut rest = path;
        for segment in &self.segments {
            let Some(here) = rest.strip_prefix('/') else { return false };
            let after = match segment {
                Segment::Literal(literal) => here.strip_prefix(literal.as_str()),
                Segment::Any if here.is_empty() => None,
                Segment::Any => Some(&here[here.find('/').unwrap_or(here.len())..]),
            };
            let Some(after) = after else { return false };
            rest = after;
        }
        rest.is_empty() || (self.is_open && rest.starts_with('/'))
    }

    /// Whether this is sure to match every path that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let lengths_fit = if self.is_open {
            self.segments.len() <= other.segments.len()
        } else {
            !other.is_open && self.segments.len() == other.segments.len()
        };
        lengths_fit
            && self.segments.iter().zip(&other.segments).all(|pair| match pair {
                (Segment::Any, Segment::Literal(literal)) => !literal.is_empty(),
                (ours, theirs) => ours == theirs,
            })
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| format!("{} is not a route: {cause}", Quoted(text));
        let path = text.strip_prefix('/').ok_or_else(|| refuse("it must start with `/`"))?;
        let mut route = Self { written: text.to_owned(), segments: Vec::new(), is_open: false };
        for part in path.split('/') {
            if route.is_open {
                return Err(refuse("`*` can only come last; write `{name}` for one segment"));
            }
            let placeholder = part.strip_prefix('{').and_then(|part| part.strip_suffix('}'));
            match placeholder.filter(|name| !name.contains(['{', '}'])) {
                Some(name) if name.starts_with('*') => route.is_open = true,
                Some(_) => route.segments.push(Segment::Any),
                None if part == "*" => route.is_open = true,
                None => route.segments.push(literal(part).map_err(refuse)?),
            }
        }
        Ok(route)
    }
}

/// Refuses what would silently match no real request.
fn literal(part: &str) -> Result<Segment, &'static str> {
    if part.starts_with(':') {
        Err("write `{name}` in place of `:name`")
    } else if part.contains(['*', '{', '}']) {
        Err("`*` and `{name}` must be a whole segment, as in `/files/*`")
    } else if part.contains(['?', '#']) {
        Err("only the path is matched, so it cannot have `?` or `#`")
    } else if !part.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err("write spaces and non-ASCII letters percent-encoded, as clients send them")
    } else {
        Ok(Segment::Literal(part.to_owned()))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(&self.written).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Route {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer, "a route such as \"/users/{id}\" or \"/export/*\"")
    }
}
