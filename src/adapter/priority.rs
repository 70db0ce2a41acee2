//! How a request's priority travels: in a header between services, and beside the handler within one.

use std::cell::Cell;

use super::head::{Head, only_value};
use crate::{Class, Priority};

/// The name of the header that carries `critical`, `normal` or `bulk` to the next service.
pub const PRIORITY_HEADER: &str = "tidegate-priority";

thread_local! {
    static CURRENT: Cell<Option<Priority>> = const { Cell::new(None) };
}

/// The priority of the request being handled, in any code that runs under a server's admission layer.
///
/// It is `None` elsewhere, which includes a task that the handler spawned.
pub fn current_priority() -> Option<Priority> {
    CURRENT.get()
}

/// Sets the priority for one step of a handler. It is put back on drop, so also when the handler panics.
pub(crate) struct PriorityScope {
    outer: Option<Priority>,
}

impl PriorityScope {
    /// `None` keeps the priority of an outer layer.
    #[inline]
    pub fn enter(priority: Option<Priority>) -> Self {
        let outer = CURRENT.get();
        CURRENT.set(priority.or(outer));
        Self { outer }
    }
}

impl Drop for PriorityScope {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}

pub(super) fn priority_in(head: &impl Head) -> Option<Priority> {
    let name = only_value(head, PRIORITY_HEADER)?;
    Priority::ALL.into_iter().find(|priority| name.eq_ignore_ascii_case(priority.as_str().as_bytes()))
}

/// The classes among which a travelling priority may choose.
#[derive(Clone, Debug, Default)]
pub(crate) struct ByPriority(pub Vec<Class>);

impl ByPriority {
    /// The request keeps its `own` class unless another has the `wanted` priority and its own has not.
    pub(crate) fn pick<'a>(&'a self, own: &'a Class, wanted: Option<Priority>) -> &'a Class {
        match wanted {
            Some(wanted) if wanted != own.priority() => {
                self.0.iter().find(|class| class.priority() == wanted).unwrap_or(own)
            }
            _ => own,
        }
    }
}
