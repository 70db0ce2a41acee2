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
    /// Whether the recorder is another than last time, and has missed what was counted before.
    pub catches_up: bool,
}

/// What a counter has gained since the last publication, and its value with that.
#[derive(Clone, Copy, Debug)]
pub(super) struct Increase {
    pub news: u64,
    pub total: u64,
}

/// Tells one recorder from another, and from the one that stands in until any is installed.
pub(super) fn recorder_address() -> usize {
    metrics::with_recorder(|recorder| std::ptr::from_ref(recorder).addr())
}

impl Scope {
    pub fn root() -> Self {
        Self { prefix: "tidegate", labels: Vec::new(), catches_up: false }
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

    pub fn add(&self, name: &str, help: &'static str, increase: Increase) {
        let name = format!("{}_{name}", self.prefix);
        describe_counter!(name.clone(), help);
        let counter = counter!(name, self.labels.clone());
        if self.catches_up { counter.absolute(increase.total) } else { counter.increment(increase.news) }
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
