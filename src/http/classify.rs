//! Which class a request belongs to.

use http::request::Parts;

use crate::Class;
use crate::adapter::Selection;

/// Picks the class of a request.
///
/// Closures of the form `Fn(&Parts) -> Option<Class>` implement it.
pub trait Classify {
    /// The class that pays for this request, or `None` to let it pass unguarded.
    fn classify(&self, request: &Parts) -> Option<Class>;

    /// What the layers call: the class, with the options of a config file's rule. A classifier that wraps a
    /// `LiveConfig` passes this on too, or those options are lost.
    fn select(&self, request: &Parts) -> Option<Selection> {
        self.classify(request).map(Selection::from)
    }
}

impl<F: Fn(&Parts) -> Option<Class>> Classify for F {
    fn classify(&self, request: &Parts) -> Option<Class> {
        self(request)
    }
}
