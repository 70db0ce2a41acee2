//! The settings that all middleware shares, and their verdict on a request.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use super::decision::{Decision, Deferred};
use super::head::{Head, deadline};
use super::priority::{ByPriority, priority_in};
use super::refusal::Wording;
use super::rules::OutcomeRules;
use super::run_queue::{self, Start};
use super::selection::{Key, Selection, Treatment};
use crate::header_name::header_name;
use crate::{Class, Entry, Error, Outcome, OwnedPermit};

const SERVICE_UNAVAILABLE: u16 = 503;

type Reader<R, T> = Arc<dyn Fn(&R) -> T + Send + Sync>;

/// Lends a request's selection to its second argument, or leaves the request unguarded by not calling that.
type Source<R> = Arc<dyn Fn(&R, &mut dyn FnMut(Selection<'_>)) + Send + Sync>;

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
    wait: Option<Duration>,
    rules: OutcomeRules,
    wording: Wording,
}

impl<R> Policy<R> {
    /// Admits every request through `class`.
    pub fn new(class: Class) -> Self {
        Self::lending(move |_, admit| admit((&class).into()))
    }

    /// Admits each request as `select` says. `None` lets it pass unguarded.
    pub fn from_fn(select: impl Fn(&R) -> Option<Selection<'static>> + Send + Sync + 'static) -> Self {
        Self::lending(move |request, admit| select(request).map_or((), admit))
    }

    /// As [`from_fn`](Self::from_fn), for a class that is only borrowed: `select` passes it to its second argument.
    pub fn lending(select: impl Fn(&R, &mut dyn FnMut(Selection<'_>)) + Send + Sync + 'static) -> Self {
        let fixed = Fixed {
            by_priority: ByPriority::default(),
            key_header: None,
            wait: None,
            rules: OutcomeRules::default(),
            wording: Wording { status: SERVICE_UNAVAILABLE, explain: false },
        };
        Self { source: Arc::new(select), trusted: None, untimed: None, time_body: None, key: None, fixed }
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

    /// Names the requests whose latency lasts until their response's body ends.
    pub fn time_body(mut self, timed: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        self.time_body = Some(Arc::new(timed));
        self
    }

    /// Bounds how long a request may wait for its permit.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.fixed.wait = Some(longest);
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
        self.fixed.by_priority = ByPriority(classes.into_iter().collect());
        self
    }

    /// Decides on one request. Closures read `request`, and the built-in rules read `head`, a view of it.
    #[inline]
    pub fn admit(&self, request: &R, head: &impl Head) -> Decision {
        let (mut call, mut decision) = (Call::default(), None);
        self.select(request, head, |class, treatment| {
            // Apart from the other answers, the usual one stays in registers.
            if run_queue::is_next_plain()
                && let Some(permit) = class.admit_if_leased(1, treatment.key.is_some(), true)
            {
                run_queue::next_start();
                call = self.call(permit.into_owned(), treatment, false);
            } else {
                decision = Some(self.decide(class, treatment, head));
            }
        });
        decision.unwrap_or(Decision::Start(call))
    }

    /// Calls `chosen` unless the request is unguarded. A rule's key and wait go before the policy's. A switch is
    /// on if either sets it.
    #[inline]
    pub(crate) fn select(&self, request: &R, head: &impl Head, mut chosen: impl FnMut(&Class, &Treatment)) {
        (self.source)(request, &mut |mut selection| {
            let (mut class, treatment) = (&*selection.class, &mut selection.treatment);
            let holds = |test: &Option<Reader<R, bool>>| test.as_ref().is_some_and(|test| test(request));
            if holds(&self.trusted) {
                class = self.fixed.by_priority.pick(class, priority_in(head));
            }
            treatment.untimed |= holds(&self.untimed);
            treatment.time_body |= holds(&self.time_body);
            treatment.wait = treatment.wait.or(self.fixed.wait);
            treatment.key = treatment.key.or_else(|| match &self.key {
                Some(key) => Some(key(request)),
                None => self.fixed.key_header.as_ref().map(|name| Key::in_header(head, name)),
            });
            chosen(class, treatment);
        });
    }

    #[inline(never)]
    fn decide(&self, class: &Class, treatment: &Treatment, head: &impl Head) -> Decision {
        let entry = match treatment.enter(class, || deadline(head)) {
            Entry::Admitted(permit) => match run_queue::next_start() {
                Start::AfterYield => Entry::Admitted(permit),
                start => return Decision::Start(self.call(permit, treatment, start == Start::Metered)),
            },
            entry => entry,
        };
        let wording =
            Wording { explain: self.fixed.wording.explain || treatment.explain, ..self.fixed.wording };
        if let Entry::Refused(rejected) = entry {
            return Decision::Refuse(wording.refuse(class, rejected));
        }
        Decision::Defer(Box::new(Deferred {
            entry,
            class: class.clone(),
            treatment: *treatment,
            rules: self.fixed.rules.clone(),
            wording,
            expires: deadline(head).map(|left| class.now() + left),
            is_http1: head.is_http1(),
            holds_stream: !head.is_http1(),
        }))
    }

    #[inline(always)]
    pub(crate) fn call(&self, permit: OwnedPermit, treatment: &Treatment, is_metered: bool) -> Call {
        Call::new(permit, treatment, &self.fixed.rules, is_metered)
    }
}

impl<R> Clone for Policy<R> {
    fn clone(&self) -> Self {
        Self {
            source: Arc::clone(&self.source),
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
        f.debug_struct("Policy").field("settings", &self.fixed).finish_non_exhaustive()
    }
}
