//! From snapshots to the recorder.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use super::group::Group;
use super::ledger::{Counts, Ledger};
use super::series::{Scope, recorder_address};
use super::signal::{SignalCounters, publish_signal};
use crate::engine::{WeakEngine, detach};
use crate::{Engine, Error, Priority, Snapshot};

/// Publishing more often than this would only keep a core busy.
const MIN_INTERVAL: Duration = Duration::from_millis(10);

/// Copies an engine's state to the [`metrics`] recorder.
///
/// Call [`publish`](Self::publish) before each scrape, or let [`spawn`](Self::spawn) call it on a
/// timer. Use one publisher for an engine and a recorder: two would count everything twice. It does
/// not keep the engine alive.
pub struct Publisher {
    engine: WeakEngine,
    scope: Scope,
    ledger: Ledger,
    signal: SignalCounters,
    /// What has been published for each priority, and to which recorder.
    totals: [Counts; 3],
    recorder: Option<usize>,
    max_class_labels: usize,
    /// Every name that was ever given series. The facade cannot remove one, so none leaves.
    labelled: BTreeMap<String, Counts>,
}

impl Publisher {
    /// A publisher whose series are labelled by priority, so their number is fixed.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.downgrade(),
            scope: Scope::root(),
            ledger: Ledger::default(),
            signal: SignalCounters::default(),
            totals: Default::default(),
            recorder: None,
            max_class_labels: 0,
            labelled: BTreeMap::new(),
        }
    }

    /// Adds the label `engine` to every series. Needed when a process has more than one engine.
    #[must_use]
    pub fn engine_label(mut self, name: &str) -> Self {
        self.scope = Scope::root().with("engine", name);
        self
    }

    /// Also publishes `tidegate_class_*` series, for the first `max` class names that it sees.
    ///
    /// Other classes still count toward their priority, and toward `tidegate_unlabelled_classes`.
    #[must_use]
    pub fn class_labels(mut self, max: usize) -> Self {
        self.max_class_labels = max;
        self
    }

    /// Publishes once, to the calling thread's recorder. Does nothing once the engine is gone.
    pub fn publish(&mut self) {
        if let Some(engine) = self.engine.upgrade() {
            self.publish_engine(&engine);
        }
    }

    /// Publishes to the global recorder now and then every `interval`, until the engine and its
    /// classes are gone.
    ///
    /// The thread is its own, so the age of the last tick keeps rising if the congestion thread stalls.
    ///
    /// # Errors
    /// `interval` is under 10 ms, or the thread cannot be started.
    pub fn spawn(mut self, interval: Duration) -> Result<(), Error> {
        Error::unless(
            interval >= MIN_INTERVAL,
            "interval",
            interval,
            format_args!("{MIN_INTERVAL:?} or more"),
        )?;
        let run = move || {
            while let Some(engine) = self.engine.upgrade() {
                self.publish_engine(&engine);
                drop(engine);
                thread::sleep(interval);
            }
        };
        detach("tidegate-stats", run)
    }

    fn publish_engine(&mut self, engine: &Engine) {
        let snapshot = engine.snapshot();
        let recorder = recorder_address();
        self.scope.catches_up = self.recorder.replace(recorder).is_some_and(|last| last != recorder);
        publish_signal(&self.scope, &snapshot.signal);
        self.signal.publish(&self.scope, &snapshot.signal);
        self.publish_classes(&snapshot);
    }

    fn publish_classes(&mut self, snapshot: &Snapshot) {
        let news = self.ledger.advance(snapshot);
        let mut priorities = news.of_retired.map(Group::with_news);
        let mut classes: BTreeMap<&str, Group> = BTreeMap::new();
        for (class, news) in snapshot.classes.iter().zip(news.of_classes) {
            priorities[class.priority.index()].include(class, news);
            if self.claim_label(&class.name) {
                classes.entry(&class.name).or_default().include(class, news);
            }
        }

        for (priority, group) in Priority::ALL.iter().zip(&priorities) {
            let scope = self.scope.with("priority", priority.as_str());
            group.publish(&scope, &mut self.totals[priority.index()]);
            scope.set("classes", "Classes that exist.", group.classes as f64);
        }
        if self.max_class_labels > 0 {
            let unlabelled = snapshot.classes.len() - classes.len();
            self.scope.set(
                "unlabelled_classes",
                "Classes beyond the cap on class labels.",
                unlabelled as f64,
            );
        }
        // A class that is gone is an empty group, which takes its gauges to zero.
        for (name, totals) in &mut self.labelled {
            classes.remove(name.as_str()).unwrap_or_default().publish(&self.scope.for_class(name), totals);
        }
    }

    fn claim_label(&mut self, name: &str) -> bool {
        self.labelled.contains_key(name)
            || (self.labelled.len() < self.max_class_labels
                && self.labelled.insert(name.to_owned(), Counts::default()).is_none())
    }
}

impl std::fmt::Debug for Publisher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Publisher").field("max_class_labels", &self.max_class_labels).finish_non_exhaustive()
    }
}
