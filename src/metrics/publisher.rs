//! From snapshots to the recorder.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use super::group::Group;
use super::record::{Record, with_record};
use super::series::Scope;
use super::signal::publish_signal;
use crate::engine::{WeakEngine, detach};
use crate::{Engine, Error, Priority, Snapshot};

/// Publishing more often than this would only keep a core busy.
const MIN_INTERVAL: Duration = Duration::from_millis(10);

/// Copies an engine's state to the [`metrics`] recorder.
///
/// Call [`publish`](Self::publish) before each scrape, or let [`spawn`](Self::spawn) call it on a
/// timer. It does not keep the engine alive.
#[derive(Debug)]
pub struct Publisher {
    engine: WeakEngine,
    engine_label: Option<String>,
    max_class_labels: usize,
    is_new: bool,
}

impl Publisher {
    /// A publisher whose series are labelled by priority, so their number is fixed.
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.downgrade(), engine_label: None, max_class_labels: 0, is_new: true }
    }

    /// Adds the label `engine` to every series.
    ///
    /// Otherwise the first engine to publish has no such label, and the next ones are `2`, `3` and so on. A name
    /// that another living engine has gets a number too: `db-2`.
    #[must_use]
    pub fn engine_label(mut self, name: &str) -> Self {
        self.engine_label = Some(name.to_owned());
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
        let Some(engine) = self.engine.upgrade() else { return };
        with_record(&self.engine, self.engine_label.as_deref(), |record| {
            self.write(&engine.snapshot(), record)
        });
        self.is_new = false;
    }

    /// Publishes to the global recorder now and then every `interval`, until the engine and its
    /// classes are gone.
    ///
    /// The thread is its own, so the age of the last tick keeps rising if the congestion thread stalls.
    ///
    /// # Errors
    /// `interval` is under 10 ms, or the thread cannot be started.
    pub fn spawn(mut self, interval: Duration) -> Result<(), Error> {
        let accepted = format_args!("{MIN_INTERVAL:?} or more");
        Error::unless(interval >= MIN_INTERVAL, "interval", interval, accepted)?;
        // Here and not on the thread, so that engines get their numbers in the order of these calls.
        self.publish();
        detach("tidegate-stats", move || {
            while self.engine.upgrade().is_some() {
                self.publish();
                thread::sleep(interval);
            }
        })
    }

    fn write(&self, snapshot: &Snapshot, record: &mut Record) {
        // A new publisher may have a new recorder at the address of an old one.
        let catches_up = self.is_new && !record.published.get_mut().is_empty();
        let scope = Scope::new(record.label.as_deref(), &record.published, catches_up);
        publish_signal(&scope, &snapshot.signal);
        let most = snapshot.max_in_flight.map_or(f64::INFINITY, f64::from);
        scope.set("engine_max_in_flight", "The places that all classes share.", most);
        let most = snapshot.max_rate.unwrap_or(f64::INFINITY);
        scope.set("engine_max_rate_per_second", "The rate that all classes share.", most);

        let news = record.ledger.advance(snapshot);
        let mut priorities = news.of_retired.map(Group::with_news);
        let mut classes: BTreeMap<&str, Group> = BTreeMap::new();
        for (class, news) in snapshot.classes.iter().zip(news.of_classes) {
            priorities[class.priority.index()].include(class, news);
            if record.by_class.len() < self.max_class_labels {
                record.by_class.entry(class.name.clone()).or_default();
            }
            if record.by_class.contains_key(&class.name) {
                classes.entry(&class.name).or_default().include(class, news);
            }
        }
        for (priority, group) in Priority::ALL.iter().zip(&priorities) {
            let scope = scope.with("priority", priority.as_str());
            group.publish(&scope, &mut record.by_priority[priority.index()]);
            scope.set("classes", "Classes that exist.", group.classes);
        }
        if self.max_class_labels > 0 {
            let unlabelled = snapshot.classes.len() - classes.len();
            scope.set("unlabelled_classes", "Classes beyond the cap on class labels.", unlabelled as f64);
        }
        // A class that is gone is an empty group, which takes its gauges to zero.
        for (name, totals) in &mut record.by_class {
            classes.remove(name.as_str()).unwrap_or_default().publish(&scope.for_class(name), totals);
        }
    }
}
