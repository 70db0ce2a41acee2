//! Which class a request belongs to, and whether its duration says anything about load.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use http::request::Parts;

use super::priority::{ByPriority, priority_in};
use crate::Class;

/// Picks the class of a request.
///
/// Closures of the form `Fn(&Parts) -> Option<Class>` implement it.
pub trait Classify {
    /// The class that pays for this request, or `None` to let it pass unguarded.
    fn classify(&self, request: &Parts) -> Option<Class>;
}

impl<F: Fn(&Parts) -> Option<Class>> Classify for F {
    fn classify(&self, request: &Parts) -> Option<Class> {
        self(request)
    }
}

type Predicate = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

#[derive(Clone)]
enum Source {
    /// Lent to each request, which saves a contended reference count.
    One(Class),
    Picked(Arc<dyn Classify + Send + Sync>),
}

/// All that a layer decides from a request's head.
#[derive(Clone)]
pub(crate) struct Selector {
    source: Source,
    trusted: Option<(Predicate, ByPriority)>,
    untimed: Option<Predicate>,
}

impl Selector {
    pub(crate) fn one(class: Class) -> Self {
        Self { source: Source::One(class), trusted: None, untimed: None }
    }

    pub(crate) fn picked(classifier: impl Classify + Send + Sync + 'static) -> Self {
        Self { source: Source::Picked(Arc::new(classifier)), trusted: None, untimed: None }
    }

    pub(crate) fn trust_priority(
        &mut self,
        classes: impl IntoIterator<Item = Class>,
        trusted: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) {
        self.trusted = Some((Arc::new(trusted), classes.into_iter().collect()));
    }

    pub(crate) fn set_untimed(&mut self, untimed: impl Fn(&Parts) -> bool + Send + Sync + 'static) {
        self.untimed = Some(Arc::new(untimed));
    }

    /// The class of every request, if nothing in a head can make a difference.
    #[inline]
    pub(super) fn constant(&self) -> Option<&Class> {
        match self {
            Self { source: Source::One(class), trusted: None, untimed: None } => Some(class),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn class(&self, request: &Parts) -> Option<Cow<'_, Class>> {
        let own = match &self.source {
            Source::One(class) => Cow::Borrowed(class),
            Source::Picked(classifier) => Cow::Owned(classifier.classify(request)?),
        };
        Some(match &self.trusted {
            Some((trusted, classes)) if trusted(request) => classes.pick(own, priority_in(&request.headers)),
            _ => own,
        })
    }

    #[inline]
    pub(crate) fn is_untimed(&self, request: &Parts) -> bool {
        self.untimed.as_ref().is_some_and(|untimed| untimed(request))
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Selector");
        if let Source::One(class) = &self.source {
            fields.field("class", &class.name());
        }
        fields.field("trusts_priority", &self.trusted.is_some()).finish_non_exhaustive()
    }
}
