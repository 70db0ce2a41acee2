//! The settings that all middleware shares, and their verdict on a request.

use std::borrow::Cow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use super::decision::{Arrival, Decision};
use super::head::{Head, deadline, is_incoming_upload};
use super::priority::{ByPriority, priority_in};
use super::refusal::Wording;
use super::rules::OutcomeRules;
use super::run_queue::{self, Start};
use super::selection::{Key, Selection, Treatment};
use super::standing::Queues;
use crate::header_name::header_name;
use crate::{Class, Error, Outcome, OwnedPermit};

const SERVICE_UNAVAILABLE: u16 = 503;

type Reader<R, T> = Arc<dyn Fn(&R) -> T + Send + Sync>;

enum Source<R> {
    /// Lent to each request, which saves a contended reference count.
    One(Class),
    Picked(Reader<R, Option<Selection>>),
}

/// The settings of a middleware whose closures read a request of type `R`. Clones share every budget.
///
/// Each setting is the one of the same name in `http::AdmissionLayer`, which explains it.
#[must_use]
pub struct Policy<R> {
    source: Source<R>,
    trusted: Option<Reader<R, bool>>,
    untimed: Option<Reader<R, bool>>,
    time_body: Option<Reader<R, bool>>,
    key: Option<Reader<R, Key>>,
    fixed: Fixed,
}

/// The settings that need no closure.
#[derive(Clone, Debug)]
struct Fixed {
    by_priority: ByPriority,
    key_header: Option<String>,
    wait: Duration,
    queues: Arc<Queues>,
    time_uploads: bool,
    rules: OutcomeRules,
    wording: Wording,
}

impl<R> Policy<R> {
    /// Admits every request through `class`.
    pub fn new(class: Class) -> Self {
        Self::with_source(Source::One(class))
    }

    /// Admits each request as `select` says. `None` lets it pass unguarded.
    pub fn from_fn(select: impl Fn(&R) -> Option<Selection> + Send + Sync + 'static) -> Self {
        Self::with_source(Source::Picked(Arc::new(select)))
    }

    fn with_source(source: Source<R>) -> Self {
        let fixed = Fixed {
            by_priority: ByPriority::default(),
            key_header: None,
            wait: Duration::ZERO,
            queues: Arc::default(),
            time_uploads: false,
            rules: OutcomeRules::default(),
            wording: Wording { status: SERVICE_UNAVAILABLE, explain: false },
        };
        Self { source, trusted: None, untimed: None, time_body: None, key: None, fixed }
    }

    /// Sets the status of a refusal.
    ///
    /// # Errors
    /// If `status` is not from 400 to 599.
    pub fn rejection_status(mut self, status: u16) -> Result<Self, Error> {
        Error::unless((400..600).contains(&status), "rejection_status", status, "a status from 400 to 599")?;
        self.fixed.wording.status = status;
        Ok(self)
    }

    /// Sets whether a refusal names its class and reason.
    pub fn explain(mut self, explain: bool) -> Self {
        self.fixed.wording.explain = explain;
        self
    }

    /// Sets the statuses that count as overload.
    pub fn overload_statuses(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.fixed.rules.statuses = Some(Arc::new(statuses.into_iter().collect()));
        self
    }

    /// Sets whether an error in place of a response counts as overload.
    pub fn errors_are_overload(mut self, overload: bool) -> Self {
        self.fixed.rules.on_error = if overload { Outcome::Overload } else { Outcome::Ignored };
        self
    }

    /// Names the requests that are neither timed nor in flight.
    pub fn untimed(mut self, untimed: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        self.untimed = Some(Arc::new(untimed));
        self
    }

    /// Names the requests that last until their response's body ends.
    pub fn time_body(mut self, timed: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        self.time_body = Some(Arc::new(timed));
        self
    }

    /// Sets whether uploads are timed.
    pub fn time_uploads(mut self, timed: bool) -> Self {
        self.fixed.time_uploads = timed;
        self
    }

    /// Sets how long a request may wait for its permit.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.fixed.wait = longest;
        self
    }

    /// Shares a class fairly among the keys that `key` reads.
    pub fn key<K: Hash>(mut self, key: impl Fn(&R) -> Option<K> + Send + Sync + 'static) -> Self {
        self.key = Some(Arc::new(move |request| Key::of(key(request))));
        self.fixed.key_header = None;
        self
    }

    /// Shares a class fairly among the values of the header `name`.
    ///
    /// # Errors
    /// If `name` cannot be a header's.
    pub fn key_header(mut self, name: &str) -> Result<Self, Error> {
        self.fixed.key_header = Some(header_name(name)?);
        self.key = None;
        Ok(self)
    }

    /// Lets the priority header of a `trusted` request choose among `classes`.
    pub fn trust_priority(
        mut self,
        classes: impl IntoIterator<Item = Class>,
        trusted: impl Fn(&R) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.trusted = Some(Arc::new(trusted));
        self.fixed.by_priority = classes.into_iter().collect();
        self
    }

    /// Decides on one request. Closures read `request`, and the built-in rules read `head`, a view of it.
    #[inline]
    pub fn admit(&self, request: &R, head: &impl Head) -> Decision {
        match self.select(request, head) {
            Some((class, treatment)) => self.admit_as(&class, treatment, head),
            None => Decision::Start(Call::default()),
        }
    }

    /// The class of every request, if a permit is all that an admitted request with no body needs.
    #[cfg(feature = "tower")]
    pub(crate) fn plain_class(&self) -> Option<&Class> {
        let Self {
            source: Source::One(class),
            trusted: None,
            untimed: None,
            time_body: None,
            key: None,
            fixed,
        } = self
        else {
            return None;
        };
        (fixed.key_header.is_none() && fixed.wait.is_zero() && fixed.rules == OutcomeRules::default())
            .then_some(class)
    }

    #[cfg(feature = "tower")]
    pub(crate) fn refuse(&self, class: &Class, rejected: crate::Rejected) -> Decision {
        Decision::Refuse(self.fixed.wording.refuse(class, rejected))
    }

    /// A rule's key goes before the policy's. A switch is on if either sets it.
    #[inline]
    pub(crate) fn select(&self, request: &R, head: &impl Head) -> Option<(Cow<'_, Class>, Treatment)> {
        let (mut class, mut treatment) = match &self.source {
            Source::One(class) => (Cow::Borrowed(class), Treatment::default()),
            Source::Picked(select) => {
                select(request).map(|picked| (Cow::Owned(picked.class), picked.treatment))?
            }
        };
        let holds = |test: &Option<Reader<R, bool>>| test.as_ref().is_some_and(|test| test(request));
        if holds(&self.trusted) {
            class = self.fixed.by_priority.pick(class, priority_in(head));
        }
        treatment.untimed |= holds(&self.untimed);
        treatment.time_body |= holds(&self.time_body);
        treatment.key = treatment.key.or_else(|| match &self.key {
            Some(key) => Some(key(request)),
            None => self.fixed.key_header.as_ref().map(|name| Key::in_header(head, name)),
        });
        Some((class, treatment))
    }

    #[inline]
    fn admit_as(&self, class: &Class, mut treatment: Treatment, head: &impl Head) -> Decision {
        let fixed = &self.fixed;
        treatment.untimed |= !fixed.time_uploads && is_incoming_upload(head);
        let longest = self.longest_wait(&treatment);
        if !longest.is_zero() {
            let arrival = fixed.arrival(class, treatment, head);
            return arrival.after_wait(class.clone(), longest, Arc::clone(&fixed.queues));
        }
        match treatment.try_admit(class) {
            Err(rejected) => Decision::Refuse(fixed.wording(&treatment).refuse(class, rejected)),
            Ok(permit) => match run_queue::next_start() {
                Start::AfterYield => fixed.arrival(class, treatment, head).after_yield(permit),
                start => Decision::Start(self.call(permit, &treatment, start == Start::Metered)),
            },
        }
    }

    #[inline]
    pub(crate) fn longest_wait(&self, treatment: &Treatment) -> Duration {
        treatment.wait.unwrap_or(self.fixed.wait)
    }

    #[inline]
    pub(crate) fn call(&self, permit: OwnedPermit, treatment: &Treatment, is_metered: bool) -> Call {
        Call::new(permit, treatment, self.fixed.rules.clone(), is_metered)
    }

    #[cfg(feature = "client")]
    pub(crate) fn times_uploads(&self) -> bool {
        self.fixed.time_uploads
    }
}

impl Fixed {
    fn wording(&self, treatment: &Treatment) -> Wording {
        Wording { explain: self.wording.explain || treatment.explain, ..self.wording }
    }

    #[cold]
    fn arrival(&self, class: &Class, treatment: Treatment, head: &impl Head) -> Arrival {
        let (rules, wording) = (self.rules.clone(), self.wording(&treatment));
        Arrival { treatment, rules, wording, at: class.now(), deadline: deadline(head) }
    }
}

impl<R> Clone for Policy<R> {
    fn clone(&self) -> Self {
        Self {
            source: match &self.source {
                Source::One(class) => Source::One(class.clone()),
                Source::Picked(select) => Source::Picked(Arc::clone(select)),
            },
            trusted: self.trusted.clone(),
            untimed: self.untimed.clone(),
            time_body: self.time_body.clone(),
            key: self.key.clone(),
            fixed: self.fixed.clone(),
        }
    }
}

impl<R> fmt::Debug for Policy<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Policy");
        if let Source::One(class) = &self.source {
            fields.field("class", &class.name());
        }
        fields.field("trusts_priority", &self.trusted.is_some()).finish_non_exhaustive()
    }
}
