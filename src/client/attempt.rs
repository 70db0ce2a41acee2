//! The steps of an outgoing request that do not depend on the client's types.

use std::error::Error;
use std::future::poll_fn;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use tower_service::Service;

use super::{BoxError, ThrottleLayer, retry_after};
use crate::adapter::head::{DEADLINE_HEADER, deadline, is_upload};
use crate::adapter::{Call, Treatment};
use crate::grpc::response_body::Reader;
use crate::http::rejection::insert_all;
use crate::http::{PRIORITY_HEADER, current_priority};
use crate::{Class, Outcome, Reason, Rejected};

/// The most of a call's deadline that it may spend waiting. One that is sent with nothing left times out, which
/// would look like overload and slow the class further.
const DEADLINE_SHARE: f64 = 0.75;

pub(super) struct Attempt {
    settings: Arc<ThrottleLayer>,
    guard: Option<(Class, Treatment)>,
    call: Call,
}

impl Attempt {
    /// Classifies a request whose body has `length` bytes, if known, and sets its priority header.
    pub(super) fn new(settings: &Arc<ThrottleLayer>, head: &mut Parts, length: Option<u64>) -> Self {
        let inherited = current_priority();
        let guard = settings.policy.select(head, head).map(|(own, mut treatment)| {
            treatment.untimed |= !settings.policy.times_uploads() && is_upload(length, head);
            treatment.time_body = false;
            (settings.followed.pick(own, inherited).into_owned(), treatment)
        });
        if settings.send_priority {
            match inherited.or_else(|| guard.as_ref().map(|(class, _)| class.priority())) {
                Some(priority) => {
                    head.headers.insert(PRIORITY_HEADER, HeaderValue::from_static(priority.as_str()))
                }
                None => head.headers.remove(PRIORITY_HEADER),
            };
        }
        Self { settings: Arc::clone(settings), guard, call: Call::default() }
    }

    /// Takes the time that it waited off the deadline in `head`.
    pub(super) async fn admit(&mut self, head: &mut Parts) -> Result<(), Rejected> {
        let Some((class, treatment)) = &self.guard else { return Ok(()) };
        let longest = self.settings.policy.longest_wait(treatment);
        let permit = match deadline(head).filter(|_| !longest.is_zero()) {
            None => treatment.admit(class, longest).await?,
            Some(deadline) => {
                let arrived = class.now();
                let permit = treatment.admit(class, longest.min(deadline.mul_f64(DEADLINE_SHARE))).await?;
                let left = deadline.saturating_sub(class.now().saturating_sub(arrived));
                if left.is_zero() {
                    return Err(Rejected::new(Reason::Timeout, Duration::ZERO));
                }
                insert_all(&mut head.headers, [(DEADLINE_HEADER, grpc_timeout(left))]);
                permit
            }
        };
        self.call = self.settings.policy.call(permit, treatment, false);
        Ok(())
    }

    /// Readiness is asked for only now: a waiting request must not hold a slot that an admitted one needs.
    pub(super) async fn send<S, R>(
        &mut self,
        mut client: S,
        request: R,
        is_callers_fault: fn(&(dyn Error + 'static)) -> bool,
    ) -> Result<S::Response, BoxError>
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let exchange = async {
            poll_fn(|cx| client.poll_ready(cx).map_err(Into::<BoxError>::into)).await?;
            client.call(request).await.map_err(Into::into)
        };
        exchange.await.inspect_err(|error: &BoxError| {
            let mut causes = successors(Some(&**error as &(dyn Error + 'static)), |error| (*error).source());
            let says_nothing = causes.any(|cause| cause.is::<Rejected>() || is_callers_fault(cause));
            self.call.finish(if says_nothing { Outcome::Ignored } else { self.call.outcome_of_error() });
        })
    }

    /// `None` for an unguarded request.
    pub(super) fn into_parts(self) -> Option<(Reader, Call)> {
        let paused = Some((self.guard?.0, self.settings.max_retry_after));
        Some((Reader { codes: self.settings.codes, paused }, self.call))
    }
}

impl Reader {
    /// An overload's hint pauses the class.
    pub(super) fn heed(&self, outcome: Outcome, headers: &HeaderMap) {
        if outcome == Outcome::Overload {
            self.pause(retry_after(headers));
        }
    }
}

/// In the finest unit that gRPC's eight digits allow, rounded down.
fn grpc_timeout(left: Duration) -> String {
    let (nanos, seconds) = (left.as_nanos(), u128::from(left.as_secs()));
    let units =
        [(nanos, 'n'), (left.as_micros(), 'u'), (left.as_millis(), 'm'), (seconds, 'S'), (seconds / 60, 'M')];
    let (count, unit) =
        units.into_iter().find(|(count, _)| *count < 100_000_000).unwrap_or((seconds / 3600, 'H'));
    format!("{count}{unit}")
}
