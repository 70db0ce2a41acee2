//! The settings of the calling side.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use tower_layer::Layer;

use super::Throttle;
use crate::grpc::status::OverloadCodes;
use crate::http::Classify;
use crate::http::classify::Selector;
use crate::http::outcome::OutcomeRules;
use crate::http::priority::ByPriority;
use crate::{Class, Error};

/// Long enough to sit out a restart, and short enough that one wrong header is no outage.
const DEFAULT_MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

/// Admits each outgoing request through a class, and learns the class's rate from the answers.
///
/// A request that is not admitted is never sent. It fails with a boxed [`Rejected`](crate::Rejected), or for
/// gRPC with `UNAVAILABLE`. The layer retries nothing.
#[derive(Clone, Debug)]
#[must_use]
pub struct ThrottleLayer {
    pub(super) selector: Selector,
    pub(super) followed: ByPriority,
    pub(super) rules: OutcomeRules,
    pub(super) codes: OverloadCodes,
    pub(super) max_wait: Duration,
    pub(super) max_retry_after: Duration,
    pub(super) send_priority: bool,
    pub(super) time_uploads: bool,
}

impl ThrottleLayer {
    /// Sends every request through `class`, and fails fast when it has no token.
    pub fn new(class: Class) -> Self {
        Self::with_selector(Selector::one(class))
    }

    /// Sends each request through the class that `pick` returns: a `Class`, or an `Option<Class>` whose
    /// `None` lets the request go unguarded.
    pub fn from_fn<C: Into<Option<Class>>>(pick: impl Fn(&Parts) -> C + Send + Sync + 'static) -> Self {
        Self::with_classifier(move |request: &Parts| pick(request).into())
    }

    /// Sends each request through the class that `classifier` picks.
    pub fn with_classifier(classifier: impl Classify + Send + Sync + 'static) -> Self {
        Self::with_selector(Selector::picked(classifier))
    }

    fn with_selector(selector: Selector) -> Self {
        Self {
            selector,
            followed: ByPriority::default(),
            rules: OutcomeRules::default(),
            codes: OverloadCodes::default(),
            max_wait: Duration::ZERO,
            max_retry_after: DEFAULT_MAX_RETRY_AFTER,
            send_priority: false,
            time_uploads: false,
        }
    }

    /// Waits up to `longest` for admission, in order of arrival. Zero, the default, fails fast, and
    /// `Duration::MAX` waits for as long as it takes.
    ///
    /// A request whose turn would come too late at the current rate fails at once.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.max_wait = longest;
        self
    }

    /// Caps the pause that an overload's `Retry-After` or gRPC pushback puts on the request's class.
    /// The default is 30 s. Zero disregards the hints.
    pub fn max_retry_after(mut self, longest: Duration) -> Self {
        self.max_retry_after = longest;
        self
    }

    /// Counts these HTTP statuses as overload, in place of 429, 503 and 504.
    pub fn overload_statuses(mut self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        self.rules.set_statuses(statuses);
        self
    }

    /// Counts these gRPC codes as overload, in place of `UNAVAILABLE`, `RESOURCE_EXHAUSTED` and
    /// `DEADLINE_EXCEEDED`.
    ///
    /// # Errors
    /// If a code is not from 1 to 16.
    pub fn overload_codes(mut self, codes: impl IntoIterator<Item = impl Into<i32>>) -> Result<Self, Error> {
        self.codes = OverloadCodes::new(codes)?;
        Ok(self)
    }

    /// Whether the client's errors, timeouts and refused connections among them, count as overload
    /// (the default).
    pub fn errors_are_overload(mut self, overload: bool) -> Self {
        self.rules.set_errors_are_overload(overload);
        self
    }

    /// Names requests whose answer may rightly be long in coming, such as long polls and client-streaming
    /// gRPC calls. They pay their token and can report an overload, but are neither timed nor in flight.
    pub fn untimed(mut self, untimed: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.selector.set_untimed(untimed);
        self
    }

    /// Whether [uploads](crate::http::AdmissionLayer::time_uploads) are timed. By default they are not.
    pub fn time_uploads(mut self, timed: bool) -> Self {
        self.time_uploads = timed;
        self
    }

    /// Sets the [priority header](crate::http::PRIORITY_HEADER) to the priority of the
    /// [request being handled](crate::http::current_priority), or else to that of the outgoing one's class.
    ///
    /// A value that is there already is dropped: a proxy may have copied it from an outsider.
    pub fn send_priority(mut self) -> Self {
        self.send_priority = true;
        self
    }

    /// Moves a request to the first of `classes` that has the priority of the
    /// [request being handled](crate::http::current_priority), unless its own class has that priority.
    ///
    /// A `Retry-After` that bulk work earned then holds back bulk work only.
    pub fn follow_priority(mut self, classes: impl IntoIterator<Item = Class>) -> Self {
        self.followed = classes.into_iter().collect();
        self
    }
}

impl<S> Layer<S> for ThrottleLayer {
    type Service = Throttle<S>;

    fn layer(&self, inner: S) -> Throttle<S> {
        Throttle { inner, settings: Arc::new(self.clone()) }
    }
}
