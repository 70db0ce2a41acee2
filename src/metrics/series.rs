//! Writing one series to the recorder.

use std::cell::RefCell;
use std::collections::HashMap;

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::label::label_value;

/// Each counter's value as last published, by its name and labels.
pub(super) type Published = RefCell<HashMap<(String, Vec<Label>), u64>>;

/// The labels and the name prefix that a set of series share.
///
/// Each write looks its series up and describes it again. No handle is kept, so a recorder that
/// expires idle series still gets everything.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    prefix: &'static str,
    labels: Vec<Label>,
    published: &'a Published,
    /// Whether the recorder may have missed what was published.
    catches_up: bool,
}

impl<'a> Scope<'a> {
    pub fn new(engine: Option<&str>, published: &'a Published, catches_up: bool) -> Self {
        let labels = engine.iter().map(|name| Label::new("engine", label_value(name))).collect();
        Self { prefix: "tidegate", labels, published, catches_up }
    }

    pub fn with(&self, key: &'static str, text: &str) -> Self {
        let mut scope = self.clone();
        scope.labels.push(Label::new(key, label_value(text)));
        scope
    }

    /// Classes have names of their own, so that a sum over a metric never counts a request twice.
    pub fn for_class(&self, name: &str) -> Self {
        Self { prefix: "tidegate_class", ..self.with("class", name) }
    }

    /// Adds what `total` has gained, so that an engine can count on in the series of one that it replaces.
    pub fn count(&self, name: &str, help: &'static str, total: u64) {
        let name = format!("{}_{name}", self.prefix);
        describe_counter!(name.clone(), help);
        let before = self.published.borrow_mut().insert((name.clone(), self.labels.clone()), total);
        let counter = counter!(name, self.labels.clone());
        counter.increment(total.saturating_sub(before.unwrap_or(0)));
        if self.catches_up {
            counter.absolute(total);
        }
    }

    pub fn set(&self, name: &str, help: &'static str, value: impl Into<f64>) {
        let name = format!("{}_{name}", self.prefix);
        describe_gauge!(name.clone(), help);
        gauge!(name, self.labels.clone()).set(value.into());
    }
}
