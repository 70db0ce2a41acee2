//! Which class a request belongs to.

use http::request::Parts;

use crate::Class;
use crate::adapter::Selection;

/// Picks the class of a request.
///
/// Closures of the form `Fn(&Parts) -> Option<Class>` implement it. A type of your own can lend its classes, which
/// saves cloning one for each request:
///
/// ```
/// use http::request::Parts;
/// use tidegate::{Class, adapter::Selection, http::Classify};
///
/// struct ByMethod {
///     reads: Class,
///     writes: Class,
/// }
///
/// impl Classify for ByMethod {
///     fn classify(&self, request: &Parts, admit: &mut dyn FnMut(Selection<'_>)) {
///         admit(if request.method.is_safe() { &self.reads } else { &self.writes }.into());
///     }
/// }
/// ```
pub trait Classify {
    /// Calls `admit` once with the class that pays for this request, or not at all to let it pass unguarded.
    fn classify(&self, request: &Parts, admit: &mut dyn FnMut(Selection<'_>));
}

impl<F: Fn(&Parts) -> Option<Class>> Classify for F {
    fn classify(&self, request: &Parts, admit: &mut dyn FnMut(Selection<'_>)) {
        if let Some(class) = self(request) {
            admit(class.into());
        }
    }
}
