//! The settings of an HTTP server's admission.

use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;
use tower_layer::Layer;

use super::classify::Selector;
use super::outcome::OutcomeRules;
use super::{Admission, Classify};
use crate::{Class, Error};

/// Admits each HTTP request through a class, and answers the rest with 503 and `Retry-After`.
///
/// The budget belongs to the class, so all clones, routes and connections share it. The layer adds no
/// error and keeps the body types. A rejection has the default body, and its [`Rejected`](crate::Rejected)
/// in the response's extensions.
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionLayer {
    pub(super) selector: Selector,
    pub(super) rules: OutcomeRules,
    pub(super) rejection_status: StatusCode,
    pub(super) time_uploads: bool,
}

impl AdmissionLayer {
    /// Admits every request through `class`.
    pub fn new(class: Class) -> Self {
        Self::with_selector(Selector::one(class))
    }

    /// Admits each request through the class that `pick` returns: a `Class`, or an `Option<Class>` whose
    /// `None` lets the request pass unguarded.
    ///
    /// ```
    /// # use tidegate::{Engine, Priority, http::AdmissionLayer};
    /// # let engine = Engine::builder().build()?;
    /// # let checkout = engine.class("checkout", Priority::Critical)?;
    /// # let browse = engine.class("browse", Priority::Normal)?;
    /// let layer = AdmissionLayer::from_fn(move |request| match request.uri.path() {
    ///     "/healthz" => None,
    ///     "/checkout" => Some(checkout.clone()),
    ///     _ => Some(browse.clone()),
    /// });
    /// # Ok::<(), tidegate::Error>(())
    /// ```
    pub fn from_fn<C: Into<Option<Class>>>(pick: impl Fn(&Parts) -> C + Send + Sync + 'static) -> Self {
        Self::with_classifier(move |request: &Parts| pick(request).into())
    }

    /// Admits each request through the class that `classifier` picks.
    pub fn with_classifier(classifier: impl Classify + Send + Sync + 'static) -> Self {
        Self::with_selector(Selector::picked(classifier))
    }

    fn with_selector(selector: Selector) -> Self {
        let rejection_status = StatusCode::SERVICE_UNAVAILABLE;
        Self { selector, rules: OutcomeRules::default(), rejection_status, time_uploads: false }
    }

    /// Answers a rejection with `status` in place of 503.
    ///
    /// # Errors
    /// If `status` is not from 400 to 599.
    pub fn rejection_status(mut self, status: StatusCode) -> Result<Self, Error> {
        if !status.is_client_error() && !status.is_server_error() {
            return Err(Error::invalid("rejection_status", status.as_u16(), "a status from 400 to 599"));
        }
        self.rejection_status = status;
        Ok(self)
    }

    /// Counts these statuses as overload, in place of 429, 503 and 504.
    pub fn overload_statuses(mut self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        self.rules.set_statuses(statuses);
        self
    }

    /// Whether an error from the inner service counts as overload (the default) or is ignored.
    pub fn errors_are_overload(mut self, overload: bool) -> Self {
        self.rules.set_errors_are_overload(overload);
        self
    }

    /// Names requests whose duration says nothing about load, such as long polls. They pay their token
    /// and can report an overload, but are neither timed nor in flight.
    pub fn untimed(mut self, untimed: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.selector.set_untimed(untimed);
        self
    }

    /// Whether uploads are timed. By default they are [untimed](Self::untimed), as the sender sets the pace.
    ///
    /// An upload is a `POST`, `PUT` or `PATCH` of over 1 MiB, or of unknown length and with a content type
    /// other than JSON, XML, a URL-encoded form, protobuf or gRPC.
    pub fn time_uploads(mut self, timed: bool) -> Self {
        self.time_uploads = timed;
        self
    }

    /// Lets the [priority header](super::PRIORITY_HEADER) of a request for which `trusted` holds move it to
    /// the first of `classes` with that priority.
    ///
    /// The request keeps its own class when that has the priority already, when none of `classes` has it, or
    /// when the header is missing, repeated or unreadable. An unguarded request stays unguarded.
    ///
    /// Anyone can send the header: pass `|_| true` only on a listener that outsiders cannot reach.
    pub fn trust_priority(
        mut self,
        classes: impl IntoIterator<Item = Class>,
        trusted: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.selector.trust_priority(classes, trusted);
        self
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = Admission<S>;

    fn layer(&self, inner: S) -> Admission<S> {
        Admission { inner, settings: Arc::new(self.clone()) }
    }
}
