//! The HTTP methods of a rule.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

use super::spelling::one_of;

/// A closed list, so that a typo is an error and not a rule that never matches.
const KNOWN: &str = "GET, HEAD, POST, PUT, DELETE, PATCH, OPTIONS, CONNECT, TRACE, QUERY, PURGE, \
                     PROPFIND, PROPPATCH, MKCOL, COPY, MOVE, LOCK, UNLOCK, REPORT";

/// One method or several; never none.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Methods(Vec<&'static str>);

impl Methods {
    pub fn post() -> Self {
        Self(vec!["POST"])
    }

    /// Servers answer `HEAD` by running the `GET` handler, so it costs the same and is guarded alike.
    pub fn matches(&self, method: &str) -> bool {
        self.0.contains(&method) || (method == "HEAD" && self.0.contains(&"GET"))
    }

    /// Whether this matches every method that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|method| self.matches(method))
    }
}

impl fmt::Display for Methods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[\"{}\"]", self.0.join("\", \""))
    }
}

impl<'de> Deserialize<'de> for Methods {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrSeveral)
    }
}

struct OneOrSeveral;

impl<'de> Visitor<'de> for OneOrSeveral {
    type Value = Methods;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a method such as \"POST\", or an array of one or more")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Methods, E> {
        Ok(Methods(vec![one_of(text, KNOWN)?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Methods, A::Error> {
        let mut methods = Vec::new();
        while let Some(text) = items.next_element::<String>()? {
            let method = one_of(&text, KNOWN)?;
            if !methods.contains(&method) {
                methods.push(method);
            }
        }
        if methods.is_empty() {
            return Err(de::Error::invalid_length(0, &self));
        }
        Ok(Methods(methods))
    }
}
