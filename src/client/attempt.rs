//! The steps of an outgoing request that do not depend on the client's types.

use std::error::Error;
use std::future::poll_fn;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response};
use http_body::Body;
use tower_service::Service;

use super::{BoxError, ThrottleLayer, retry_after};
use crate::adapter::head::{CONNECT_TIMEOUT, GRPC_TIMEOUT, deadline, grpc_timeout, milliseconds};
use crate::adapter::{Call, Treatment};
use crate::http::grpc_status::has_subtype;
use crate::http::refused::insert_all;
use crate::http::response_body::Listener;
use crate::http::{PRIORITY_HEADER, ResponseBody, current_priority};
use crate::{Class, Entry, Outcome, Reason, Rejected};

/// In bytes. More than this takes over 80 ms at 100 Mbit/s, which would drown the downstream's own time.
const LARGEST_TIMED_BODY: u64 = 1 << 20;

/// Media subtypes that some clients send without a length, however small the document is.
const DOCUMENT_SUBTYPES: [&str; 6] =
    ["json", "xml", "x-www-form-urlencoded", "protobuf", "x-protobuf", "grpc"];

pub(super) struct Attempt {
    settings: Arc<ThrottleLayer>,
    guard: Option<(Class, Treatment)>,
    /// A client takes only its own type of body, so the time that sending one takes cannot be watched.
    is_upload: bool,
    call: Call,
}

impl Attempt {
    /// Classifies a request whose body has `length` bytes, if known, and sets its priority header.
    pub(super) fn new(settings: &Arc<ThrottleLayer>, head: &mut Parts, length: Option<u64>) -> Self {
        let (inherited, mut guard) = (current_priority(), None);
        settings.policy.select(head, head, |own, treatment| {
            guard = Some((settings.followed.pick(own, inherited).clone(), *treatment));
        });
        if settings.send_priority {
            match inherited.or_else(|| guard.as_ref().map(|(class, _)| class.priority())) {
                Some(priority) => {
                    head.headers.insert(PRIORITY_HEADER, HeaderValue::from_static(priority.as_str()))
                }
                None => head.headers.remove(PRIORITY_HEADER),
            };
        }
        let is_upload = match length {
            _ if settings.time_uploads => false,
            Some(length) => length > LARGEST_TIMED_BODY,
            None => !has_subtype(&head.headers, &DOCUMENT_SUBTYPES),
        };
        Self { settings: Arc::clone(settings), guard, is_upload, call: Call::default() }
    }

    /// Takes the time that it waited off the deadlines in `head`.
    pub(super) async fn admit(&mut self, head: &mut Parts) -> Result<(), Rejected> {
        let Some((class, treatment)) = &self.guard else { return Ok(()) };
        let permit = match treatment.enter(class, || deadline(head)) {
            Entry::Admitted(permit) => permit,
            Entry::Refused(rejected) => return Err(rejected),
            Entry::Waiting(waiting) => {
                let arrived = class.now();
                let permit = waiting.await?;
                let waited = class.now().saturating_sub(arrived);
                if deadline(head).is_some_and(|deadline| waited >= deadline) {
                    permit.refuse(Reason::Deadline)?
                } else {
                    shorten_deadlines(head, waited);
                    permit
                }
            }
        };
        self.call = self.settings.policy.call(permit, treatment, false);
        if self.is_upload {
            self.call.stand_aside();
        }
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

    /// Hands the call to the response's body, and heeds a hint in its head or trailers.
    pub(super) fn follow<B: Body>(self, response: Response<B>) -> Response<ResponseBody<B>> {
        let Self { settings, guard, mut call, .. } = self;
        let codes = Some(settings.codes);
        let listener = guard.map(|(class, _)| -> Listener {
            Box::new(move |outcome, headers: &HeaderMap| {
                let asked = (outcome == Outcome::Overload).then(|| retry_after(headers)).flatten();
                let pause = asked.unwrap_or_default().min(settings.max_retry_after);
                if settings.pauses.record(&class, !pause.is_zero()) {
                    class.pause_for(pause);
                }
            })
        });
        let mut response = ResponseBody::follow(response, &mut call, codes, listener);
        response.body_mut().await_reader();
        response
    }
}

/// Each is longer than `waited`.
fn shorten_deadlines(head: &mut Parts, waited: Duration) {
    let grpc = grpc_timeout(head).map(|timeout| (GRPC_TIMEOUT, as_grpc_timeout(timeout - waited)));
    let connect = milliseconds(head, CONNECT_TIMEOUT)
        .map(|timeout| (CONNECT_TIMEOUT, (timeout - waited).as_millis().max(1).to_string()));
    insert_all(&mut head.headers, grpc.into_iter().chain(connect));
}

/// In the finest unit that gRPC's eight digits allow, rounded down.
fn as_grpc_timeout(left: Duration) -> String {
    let (nanos, seconds) = (left.as_nanos(), u128::from(left.as_secs()));
    let units =
        [(nanos, 'n'), (left.as_micros(), 'u'), (left.as_millis(), 'm'), (seconds, 'S'), (seconds / 60, 'M')];
    let (count, unit) =
        units.into_iter().find(|(count, _)| *count < 100_000_000).unwrap_or((seconds / 3600, 'H'));
    format!("{count}{unit}")
}
