//! The steps of an outgoing request that do not depend on the client's types.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use tower_service::Service;

use super::{BoxError, ThrottleLayer, retry_after};
use crate::grpc::response_body::Reader;
use crate::http::call::Call;
use crate::http::outcome::OutcomeRules;
use crate::http::upload::is_upload;
use crate::http::{Outcome, PRIORITY_HEADER, current_priority};
use crate::{Class, Rejected};

pub(super) struct Attempt {
    settings: Arc<ThrottleLayer>,
    class: Option<Class>,
    untimed: bool,
    call: Call,
}

impl Attempt {
    /// Classifies a request whose body has `length` bytes, if known, and sets its priority header.
    pub(super) fn new(settings: &Arc<ThrottleLayer>, head: &mut Parts, length: Option<u64>) -> Self {
        let inherited = current_priority();
        let class =
            settings.selector.class(head).map(|own| settings.followed.pick(own, inherited).into_owned());
        if settings.send_priority {
            match inherited.or_else(|| class.as_ref().map(Class::priority)) {
                Some(priority) => {
                    head.headers.insert(PRIORITY_HEADER, HeaderValue::from_static(priority.as_str()))
                }
                None => head.headers.remove(PRIORITY_HEADER),
            };
        }
        let untimed = settings.selector.is_untimed(head)
            || (!settings.time_uploads && is_upload(length, &head.headers));
        Self { settings: Arc::clone(settings), class, untimed, call: Call::Settled }
    }

    pub(super) async fn admit(&mut self) -> Result<(), Rejected> {
        let Some(class) = &self.class else { return Ok(()) };
        let permit = match self.settings.max_wait {
            Duration::ZERO => class.try_admit()?,
            Duration::MAX => class.admit().await?,
            longest => class.admit_n(1, Some(longest)).await?,
        };
        self.call = Call::begin(class, permit, self.untimed);
        Ok(())
    }

    /// Readiness is asked for only now: a waiting request must not hold a slot that an admitted one needs.
    pub(super) async fn send<S, R>(
        &mut self,
        mut client: S,
        request: R,
        is_callers_fault: fn(&BoxError) -> bool,
    ) -> Result<S::Response, BoxError>
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let exchange = async {
            poll_fn(|cx| client.poll_ready(cx).map_err(Into::<BoxError>::into)).await?;
            client.call(request).await.map_err(Into::into)
        };
        exchange.await.inspect_err(|error: &BoxError| {
            let says_nothing = error.is::<Rejected>() || is_callers_fault(error);
            self.call.end(if says_nothing { Outcome::Ignore } else { self.settings.rules.on_error });
        })
    }

    pub(super) fn rules(&self) -> &OutcomeRules {
        &self.settings.rules
    }

    /// `None` for an unguarded request.
    pub(super) fn reader(&self) -> Option<Reader> {
        let class = self.class.clone()?;
        Some(Reader { class, codes: self.settings.codes, longest_pause: self.settings.max_retry_after })
    }

    pub(super) fn end(mut self, outcome: Outcome, headers: &HeaderMap) {
        if outcome == Outcome::Overload
            && let Some(reader) = self.reader()
        {
            reader.pause(retry_after(headers));
        }
        self.call.end(outcome);
    }
}
