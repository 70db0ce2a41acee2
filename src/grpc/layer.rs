//! The settings of a gRPC server's admission.

use std::sync::Arc;

use http::request::Parts;
use tower_layer::Layer;

use super::Admission;
use super::status::{OverloadCodes, UNAVAILABLE, failure_code};
use crate::http::Classify;
use crate::http::classify::Selector;
use crate::http::outcome::OutcomeRules;
use crate::{Class, Error};

/// Admits each gRPC call through a class, and answers the rest with `UNAVAILABLE` and a pushback.
///
/// Give it to tonic's `Server::layer`. A call's path is `/package.Service/Method`.
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionLayer {
    pub(super) selector: Selector,
    pub(super) rules: OutcomeRules,
    pub(super) codes: OverloadCodes,
    pub(super) rejection_code: u8,
}

impl AdmissionLayer {
    /// Admits every call through `class`.
    pub fn new(class: Class) -> Self {
        Self::with_selector(Selector::one(class))
    }

    /// Admits each call through the class that `pick` returns: a `Class`, or an `Option<Class>` whose `None`
    /// lets the call pass unguarded.
    pub fn from_fn<C: Into<Option<Class>>>(pick: impl Fn(&Parts) -> C + Send + Sync + 'static) -> Self {
        Self::with_classifier(move |request: &Parts| pick(request).into())
    }

    /// Admits each call through the class that `classifier` picks.
    pub fn with_classifier(classifier: impl Classify + Send + Sync + 'static) -> Self {
        Self::with_selector(Selector::picked(classifier))
    }

    fn with_selector(selector: Selector) -> Self {
        Self {
            selector,
            rules: OutcomeRules::default(),
            codes: OverloadCodes::default(),
            rejection_code: UNAVAILABLE,
        }
    }

    /// Answers a rejection with `code`, a `tonic::Code` or its number, in place of `UNAVAILABLE`.
    ///
    /// # Errors
    /// If `code` is not from 1 to 16.
    pub fn rejection_code(mut self, code: impl Into<i32>) -> Result<Self, Error> {
        self.rejection_code = failure_code("rejection_code", code.into())?;
        Ok(self)
    }

    /// Counts these codes as overload, in place of `UNAVAILABLE`, `RESOURCE_EXHAUSTED` and `DEADLINE_EXCEEDED`.
    ///
    /// # Errors
    /// If a code is not from 1 to 16.
    pub fn overload_codes(mut self, codes: impl IntoIterator<Item = impl Into<i32>>) -> Result<Self, Error> {
        self.codes = OverloadCodes::new(codes)?;
        Ok(self)
    }

    /// Whether an error from the inner service, such as a timeout layer's, counts as overload (the default).
    pub fn errors_are_overload(mut self, overload: bool) -> Self {
        self.rules.set_errors_are_overload(overload);
        self
    }

    /// Names calls whose duration says nothing about load, such as a unary call that waits for an event.
    /// They pay their token and can report an overload, but are neither timed nor in flight.
    pub fn untimed(mut self, untimed: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.selector.set_untimed(untimed);
        self
    }

    /// Lets a trusted caller's metadata choose among `classes`, by the rules of the
    /// [HTTP layer](crate::http::AdmissionLayer::trust_priority).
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
