//! The settings of the calling side.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use tower_layer::Layer;

use super::Throttle;
use super::pauses::Pauses;
use crate::adapter::options::{class_options, status_options, tower_options};
use crate::adapter::{ByPriority, Policy};
use crate::http::grpc_status::OverloadCodes;
use crate::{Class, Error};

/// Long enough to sit out a restart, and short enough that one wrong header is no outage.
const DEFAULT_MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

/// A 429 is about the caller's quota, and here that caller is us.
const OVERLOAD_STATUSES: [u16; 4] = [408, 429, 503, 504];

/// Admits each outgoing request through a class, and learns the class's rate from the answers.
///
/// A request that finds no room waits briefly. One that is refused is never sent. It fails with a boxed
/// [`Rejected`](crate::Rejected), or for gRPC with `UNAVAILABLE`. The layer retries nothing.
#[derive(Clone, Debug)]
#[must_use]
pub struct ThrottleLayer {
    pub(super) policy: Policy<Parts>,
    pub(super) followed: ByPriority,
    pub(super) codes: OverloadCodes,
    pub(super) max_retry_after: Duration,
    pub(super) pauses: Arc<Pauses>,
    pub(super) time_uploads: bool,
    pub(super) send_priority: bool,
}

impl ThrottleLayer {
    class_options!(Parts);
    tower_options!();
    status_options!(StatusCode);

    fn with_policy(policy: Policy<Parts>) -> Self {
        Self {
            policy: policy.overload_statuses(OVERLOAD_STATUSES),
            followed: ByPriority::default(),
            codes: OverloadCodes::CLIENT,
            max_retry_after: DEFAULT_MAX_RETRY_AFTER,
            pauses: Arc::default(),
            time_uploads: false,
            send_priority: false,
        }
    }

    /// Whether uploads are timed. By default they [stand aside](crate::OwnedPermit::stand_aside), as their size
    /// decides how long they take.
    ///
    /// An upload has a body of over 1 MiB, or one of unknown length with a content type other than JSON, XML, a
    /// URL-encoded form, protobuf or gRPC.
    pub fn time_uploads(mut self, timed: bool) -> Self {
        self.time_uploads = timed;
        self
    }

    /// Caps the pause that an overload's `Retry-After` or gRPC pushback puts on the request's class, when
    /// most answers carry one. The default is 30 s. Zero disregards the hints.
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
        self.followed = ByPriority(classes.into_iter().collect());
        self
    }
}

impl<S> Layer<S> for ThrottleLayer {
    type Service = Throttle<S>;

    fn layer(&self, inner: S) -> Throttle<S> {
        Throttle { inner, settings: Arc::new(self.clone()) }
    }
}
