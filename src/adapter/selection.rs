//! What is chosen for one request before it is admitted.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::head::{Head, only_value};
use crate::{Class, Entry, Terms};

/// A request's class, and what a config file's rule says about it. A [`Class`] converts into one, and so does a
/// reference to one, which saves counting references.
#[derive(Clone, Debug)]
pub struct Selection<'a> {
    pub(crate) class: Cow<'a, Class>,
    pub(crate) treatment: Treatment,
}

impl From<Class> for Selection<'_> {
    #[inline]
    fn from(class: Class) -> Self {
        Self { class: Cow::Owned(class), treatment: Treatment::default() }
    }
}

impl<'a> From<&'a Class> for Selection<'a> {
    #[inline]
    fn from(class: &'a Class) -> Self {
        Self { class: Cow::Borrowed(class), treatment: Treatment::default() }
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
    /// The `deadline` is asked for only if there is no room.
    #[inline]
    pub fn enter(&self, class: &Class, deadline: impl FnOnce() -> Option<Duration>) -> Entry {
        class.enter(self.key.map(|key| key.0), || {
            let terms = self.wait.map_or(Terms::default(), |longest| Terms::default().longest(longest));
            let may_wait = self.wait != Some(Duration::ZERO);
            may_wait.then(deadline).flatten().map_or(terms, |left| terms.deadline(left))
        })
    }
}

/// The digest of a caller's key, which is often a credential. The key itself is not kept.
///
/// It needs no secret: to share a neighbour's digest takes a second preimage of 64 bits, and the class hashes
/// it again with a seed of its own.
#[derive(Clone, Copy)]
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
