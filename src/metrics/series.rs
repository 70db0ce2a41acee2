//! Writing one series to the recorder.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::label::label_value;

/// The labels and the name prefix that a set of series share.
///
/// Each write looks its series up and describes it again. No handle is kept, so a recorder that is
/// installed late, or that expires idle series, still gets everything.
#[derive(Clone, Debug)]
pub(super) struct Scope {
    prefix: &'static str,
    labels: Vec<Label>,
}

impl Scope {
    pub fn root() -> Self {
        Self { prefix: "tidegate", labels: Vec::new() }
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

    pub fn add(&self, name: &str, help: &'static str, amount: u64) {
        let name = format!("{}_{name}", self.prefix);
        describe_counter!(name.clone(), help);
        counter!(name, self.labels.clone()).increment(amount);
    }

    pub fn set(&self, name: &str, help: &'static str, value: f64) {
        let name = format!("{}_{name}", self.prefix);
        describe_gauge!(name.clone(), help);
        gauge!(name, self.labels.clone()).set(value);
    }

    pub fn flag(&self, name: &str, help: &'static str, is_set: bool) {
        self.set(name, help, f64::from(is_set));
    }
}
