//! How much a class's work matters.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// How much a class's work matters. Sorting puts `Critical` first.
///
/// | Priority | Increase | Decrease |
/// |---|---|---|
/// | `Critical` | +15 | x0.80 |
/// | `Normal` | +10 | x0.60 |
/// | `Bulk` | +5 | x0.40 |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Gives way last.
    Critical,
    /// Gives way when shedding bulk work is not enough.
    Normal,
    /// Gives way first.
    Bulk,
}

impl Priority {
    /// Every priority, the most important first.
    pub const ALL: [Priority; 3] = [Priority::Critical, Priority::Normal, Priority::Bulk];

    /// The name in lower case.
    pub const fn as_str(self) -> &'static str {
        match self {
            Priority::Critical => "critical",
            Priority::Normal => "normal",
            Priority::Bulk => "bulk",
        }
    }

    /// The position in [`Priority::ALL`], and in every table by priority.
    pub(crate) const fn index(self) -> usize {
        self as usize
    }

    #[inline]
    pub(crate) const fn from_index(index: u8) -> Self {
        match index {
            0 => Priority::Critical,
            1 => Priority::Normal,
            _ => Priority::Bulk,
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Priority {
    type Err = Error;

    /// Reads a name in any case.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|priority| priority.as_str().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::invalid("priority", text, "`critical`, `normal` or `bulk`"))
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Priority {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Priority {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|_| serde::de::Error::unknown_variant(&text, &["critical", "normal", "bulk"]))
    }
}
