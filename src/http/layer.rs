//! The settings of an HTTP server's admission.

use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;
use tower_layer::Layer;

use super::Admission;
use crate::adapter::Policy;
use crate::adapter::options::{class_options, server_options, status_options, tower_options};

/// Admits each HTTP request through a class. One that finds no room waits briefly, or gets a 503 with `Retry-After`.
///
/// The budget belongs to the class, so all clones, routes and connections share it. The layer adds no error. It
/// wraps the bodies in [`RequestBody`](super::RequestBody) and [`ResponseBody`](super::ResponseBody). A refusal
/// has an empty body, and its [`Rejected`](crate::Rejected) in the response's extensions. A handler can state its
/// [`Outcome`](crate::Outcome) there.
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
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionLayer {
    policy: Policy<Parts>,
}

impl AdmissionLayer {
    class_options!(Parts);
    tower_options!();
    server_options!(Parts, StatusCode);
    status_options!(StatusCode);

    fn with_policy(policy: Policy<Parts>) -> Self {
        Self { policy }
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = Admission<S>;

    fn layer(&self, inner: S) -> Admission<S> {
        Admission { inner, policy: Arc::new(self.policy.clone()), codes: None }
    }
}
