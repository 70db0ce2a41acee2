//! What is chosen for one request before it is admitted.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::head::{Head, only_value};
use crate::{Class, OwnedPermit, Rejected};

/// A request's class, and what a config file's rule says about it. A [`Class`] converts into one.
#[derive(Clone, Debug)]
pub struct Selection {
    pub(crate) class: Class,
    pub(crate) treatment: Treatment,
}

impl From<Class> for Selection {
    fn from(class: Class) -> Self {
        Self { class, treatment: Treatment::default() }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Treatment {
    pub untimed: bool,
    pub time_body: bool,
    pub explain: bool,
    pub wait: Option<Duration>,
    pub key: Option<Key>,
}

impl Treatment {
    #[inline]
    pub fn try_admit(&self, class: &Class) -> Result<OwnedPermit, Rejected> {
        match self.key {
            Some(key) => class.try_admit_owned_for(&key),
            None => class.try_admit_owned(),
        }
    }

    /// `Duration::MAX` waits for as long as it takes.
    pub async fn admit(&self, class: &Class, longest: Duration) -> Result<OwnedPermit, Rejected> {
        let timeout = Some(longest).filter(|longest| *longest != Duration::MAX);
        match self.key {
            _ if longest.is_zero() => self.try_admit(class),
            Some(key) => class.admit_owned_for(&key, timeout).await,
            None => class.admit_n_owned(1, timeout).await,
        }
    }
}

/// The digest of a caller's key, which is often a credential. The key itself is not kept.
///
/// It needs no secret: to share a neighbour's digest takes a second preimage of 64 bits, and the class hashes
/// it again with a seed of its own.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Key(u64);

impl Key {
    pub fn of(key: Option<impl Hash>) -> Self {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn in_header(head: &impl Head, name: &str) -> Self {
        Self::of(only_value(head, name).filter(|value| !value.is_empty()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").finish_non_exhaustive()
    }
}
