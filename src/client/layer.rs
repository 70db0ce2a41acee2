//! The settings of the calling side.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use tower_layer::Layer;

use super::Throttle;
use crate::adapter::options::{class_options, status_options, tower_options};
use crate::adapter::{ByPriority, Policy};
use crate::grpc::status::OverloadCodes;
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
    pub(super) policy: Policy<Parts>,
    pub(super) followed: ByPriority,
    pub(super) codes: OverloadCodes,
    pub(super) max_retry_after: Duration,
    pub(super) send_priority: bool,
}

impl ThrottleLayer {
    class_options!(Parts);
    tower_options!();
    status_options!(StatusCode);

    fn with_policy(policy: Policy<Parts>) -> Self {
        Self {
            policy,
            followed: ByPriority::default(),
            codes: OverloadCodes::default(),
            max_retry_after: DEFAULT_MAX_RETRY_AFTER,
            send_priority: false,
        }
    }

    /// Waits up to `longest` for admission, in order of arrival. Zero, the default, fails fast, and
    /// `Duration::MAX` waits for as long as it takes.
    ///
    /// A request whose turn would come too late at the current rate fails at once. One with a `grpc-timeout`
    /// waits for three quarters of that at most, and is sent with what is left.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.policy = self.policy.wait(longest);
        self
    }

    /// Caps the pause that an overload's `Retry-After` or gRPC pushback puts on the request's class.
    /// The default is 30 s. Zero disregards the hints.
    pub fn max_retry_after(mut self, longest: Duration) -> Self {
        self.max_retry_after = longest;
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
