//! How a request's priority travels: in a header between services, and beside the handler within one.

use std::borrow::Cow;
use std::cell::Cell;

use http::{HeaderMap, HeaderName};

use crate::{Class, Priority};

/// `tidegate-priority`, the header that carries `critical`, `normal` or `bulk` to the next service.
///
/// A server reads it only after [`trust_priority`](super::AdmissionLayer::trust_priority).
pub const PRIORITY_HEADER: HeaderName = HeaderName::from_static("tidegate-priority");

thread_local! {
    static CURRENT: Cell<Option<Priority>> = const { Cell::new(None) };
}

/// The priority of the request being handled, in any code that runs under a server's admission layer.
///
/// It is `None` elsewhere, which includes a task that the handler spawned and a response's body.
pub fn current_priority() -> Option<Priority> {
    CURRENT.get()
}

/// Runs one step of a handler with its priority set. `None` keeps that of an outer layer.
#[inline]
pub(crate) fn with_priority<T>(priority: Option<Priority>, step: impl FnOnce() -> T) -> T {
    /// A handler that panics must not leave its priority to the thread's next task.
    struct Restore(Option<Priority>);

    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }

    let outer = Restore(CURRENT.get());
    CURRENT.set(priority.or(outer.0));
    step()
}

/// The priority that the headers name. Two values are none: one of them was not the trusted hop's.
pub(super) fn priority_in(headers: &HeaderMap) -> Option<Priority> {
    let mut values = headers.get_all(PRIORITY_HEADER).into_iter();
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    let name = value.as_bytes().trim_ascii();
    Priority::ALL.into_iter().find(|priority| name.eq_ignore_ascii_case(priority.as_str().as_bytes()))
}

/// The classes among which a travelling priority may choose.
#[derive(Clone, Debug, Default)]
pub(crate) struct ByPriority(Vec<Class>);

impl ByPriority {
    /// The request keeps its `own` class unless another has the `wanted` priority and its own has not.
    pub(crate) fn pick<'a>(&'a self, own: Cow<'a, Class>, wanted: Option<Priority>) -> Cow<'a, Class> {
        match wanted {
            Some(wanted) if wanted != own.priority() => {
                self.0.iter().find(|class| class.priority() == wanted).map_or(own, Cow::Borrowed)
            }
            _ => own,
        }
    }
}

impl FromIterator<Class> for ByPriority {
    fn from_iter<I: IntoIterator<Item = Class>>(classes: I) -> Self {
        Self(classes.into_iter().collect())
    }
}
