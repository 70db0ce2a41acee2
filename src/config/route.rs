//! Patterns over a request's path.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::spelling::Quoted;
use super::units::from_text;

/// Stands for `{name}` in a pattern: any one segment. As in axum, it may be empty unless the path ends with it.
pub(super) const ANY: &str = "?";

/// A pattern such as `/users/{id}/files/*`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Route {
    written: String,
    /// With [`ANY`] for each `{name}`, and with no last `*`: `/users/?/files`.
    pattern: String,
    /// The bytes of the pattern before its first [`ANY`], which are compared at once.
    literal: usize,
    /// It ends in `*`, so anything may follow the pattern.
    is_open: bool,
}

impl Route {
    pub fn matches(&self, path: &str) -> bool {
        let (literal, pattern) = self.pattern.as_bytes().split_at(self.literal);
        let Some(mut rest) = path.as_bytes().strip_prefix(literal) else { return false };
        for &expected in pattern {
            let length = match rest.first() {
                Some(_) if expected == ANY.as_bytes()[0] => rest.iter().take_while(|b| **b != b'/').count(),
                Some(&byte) if byte == expected => 1,
                _ => return false,
            };
            rest = &rest[length..];
        }
        rest.is_empty() || (self.is_open && rest.starts_with(b"/"))
    }

    /// Each segment, and then `None` unless anything may follow.
    pub fn segments(&self) -> impl Iterator<Item = Option<&str>> {
        self.pattern.split('/').map(Some).chain((!self.is_open).then_some(None))
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| format!("{} is not a route: {cause}", Quoted(text));
        let path = text.strip_prefix('/').ok_or_else(|| refuse("it must start with `/`"))?;
        let mut route = Self { written: text.to_owned(), pattern: String::new(), literal: 0, is_open: false };
        for part in path.split('/') {
            if route.is_open {
                return Err(refuse("`*` can only come last; write `{name}` for one segment"));
            }
            let placeholder = part.strip_prefix('{').and_then(|part| part.strip_suffix('}'));
            match placeholder.filter(|name| !name.contains(['{', '}'])) {
                Some(name) if name.starts_with('*') => route.is_open = true,
                Some(_) => route.pattern.extend(["/", ANY]),
                None if part == "*" => route.is_open = true,
                None => route.pattern.extend(["/", literal(part).map_err(refuse)?]),
            }
        }
        Ok(Self { literal: route.pattern.find(ANY).unwrap_or(route.pattern.len()), ..route })
    }
}

/// Refuses what would silently match no real request.
fn literal(part: &str) -> Result<&str, &'static str> {
    if part.starts_with(':') {
        Err("write `{name}` in place of `:name`")
    } else if part.contains(['*', '{', '}']) {
        Err("`*` and `{name}` must be a whole segment, as in `/files/*`")
    } else if part.contains(['?', '#']) {
        Err("only the path is matched, so it cannot have `?` or `#`")
    } else if !part.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err("write spaces and non-ASCII letters percent-encoded, as clients send them")
    } else {
        Ok(part)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", Quoted(&self.written))
    }
}

impl<'de> Deserialize<'de> for Route {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer, "a route such as \"/users/{id}\" or \"/export/*\"")
    }
}
