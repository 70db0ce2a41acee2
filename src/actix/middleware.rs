//! The settings of an actix-web server's admission.

use std::future::{Ready, ready};
use std::rc::Rc;

use actix_web::Error;
use actix_web::body::MessageBody;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::http::StatusCode;

use super::Admission;
use crate::adapter::Policy;
use crate::adapter::options::{class_options, server_options, status_options};

/// Admits each request through a class, and answers the rest with 503 and `Retry-After`.
///
/// Give it to `wrap` on an `App`, a scope or a resource. The budget belongs to the class, so all clones and
/// workers share it. A refusal has an empty body, and its [`Rejected`](crate::Rejected) in the response's
/// extensions. A handler can state its [`Outcome`](crate::Outcome) there.
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionMiddleware {
    policy: Policy<ServiceRequest>,
}

impl AdmissionMiddleware {
    class_options!(ServiceRequest);
    server_options!(ServiceRequest, StatusCode);
    status_options!(StatusCode);

    /// Admits each request by the rules of a config file, and follows its reloads.
    #[cfg(feature = "config")]
    pub fn with_config(live: crate::config::LiveConfig) -> Self {
        Self::with_policy(Policy::from_fn(move |request| live.selection_for(&super::head::HeadOf(request))))
    }

    fn with_policy(policy: Policy<ServiceRequest>) -> Self {
        Self { policy }
    }
}

impl<S, B> Transform<S, ServiceRequest> for AdmissionMiddleware
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Transform = Admission<S>;
    type InitError = ();
    type Future = Ready<Result<Admission<S>, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(Admission { inner: Rc::new(inner), policy: self.policy.clone() }))
    }
}
