//! The settings of a gRPC server's admission.

use std::sync::Arc;

use http::request::Parts;
use tower_layer::Layer;

use super::Admission;
use super::status::{Codes, OverloadCodes, UNAVAILABLE, failure_code};
use crate::Error;
use crate::adapter::Policy;
use crate::adapter::options::{class_options, server_options, tower_options};

/// Admits each gRPC call through a class, and answers the rest with `UNAVAILABLE` and a pushback.
///
/// Give it to tonic's `Server::layer`. A call's path is `/package.Service/Method`.
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionLayer {
    policy: Policy<Parts>,
    codes: Codes,
}

impl AdmissionLayer {
    class_options!(Parts);
    tower_options!();
    server_options!(Parts);

    fn with_policy(policy: Policy<Parts>) -> Self {
        // The body tells a caller's stream from a single message, which the head cannot.
        let policy = policy.time_uploads(true);
        Self { policy, codes: Codes { overload: OverloadCodes::default(), rejection: UNAVAILABLE } }
    }

    /// Answers a rejection with `code`, a `tonic::Code` or its number, in place of `UNAVAILABLE`.
    ///
    /// # Errors
    /// If `code` is not from 1 to 16.
    pub fn rejection_code(mut self, code: impl Into<i32>) -> Result<Self, Error> {
        self.codes.rejection = failure_code("rejection_code", code.into())?;
        Ok(self)
    }

    /// Counts these codes as overload, in place of `UNAVAILABLE`, `RESOURCE_EXHAUSTED` and `DEADLINE_EXCEEDED`.
    ///
    /// # Errors
    /// If a code is not from 1 to 16.
    pub fn overload_codes(mut self, codes: impl IntoIterator<Item = impl Into<i32>>) -> Result<Self, Error> {
        self.codes.overload = OverloadCodes::new(codes)?;
        Ok(self)
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = Admission<S>;

    fn layer(&self, inner: S) -> Admission<S> {
        Admission { inner, policy: Arc::new(self.policy.clone()), codes: self.codes }
    }
}
