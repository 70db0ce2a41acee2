//! The settings of a gRPC server's admission.

use std::sync::Arc;

use http::request::Parts;
use tower_layer::Layer;

use super::Admission;
use crate::Error;
use crate::adapter::Policy;
use crate::adapter::options::{class_options, server_options, tower_options};
use crate::http::grpc_status::{Codes, OverloadCodes, UNAVAILABLE, failure_code};

/// Admits each gRPC call through a class, and answers the rest with `UNAVAILABLE` and a pushback.
///
/// Give it to tonic's `Server::layer`. A call's path is `/package.Service/Method`. Calls to the standard
/// health service always pass unguarded.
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
        Self { policy, codes: Codes { overload: OverloadCodes::SERVER, rejection: UNAVAILABLE } }
    }

    /// Answers a refusal with `code`, a `tonic::Code` or its number, in place of `UNAVAILABLE`.
    ///
    /// # Errors
    /// If `code` is not from 1 to 16.
    pub fn rejection_code(mut self, code: impl Into<i32>) -> Result<Self, Error> {
        self.codes.rejection = failure_code("rejection_code", code.into())?;
        Ok(self)
    }

    /// Counts these codes as overload, in place of `UNAVAILABLE` and `DEADLINE_EXCEEDED`.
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
        Admission { inner, policy: Arc::new(self.policy.clone()), codes: Some(self.codes) }
    }
}
