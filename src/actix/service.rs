//! The service that admits or refuses each request of one worker.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Service, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::{Error, HttpMessage, HttpResponse};

use super::bodies::{Arriving, Leaving};
use super::head::HeadOf;
use crate::adapter::{Call, Decision, Head, Policy, Refusal, read_away};
use crate::{Outcome, Rejected};

/// The service that [`AdmissionMiddleware`](super::AdmissionMiddleware) makes.
///
/// It is always ready. An admitted request waits for the inner service, and that wait is part of its latency.
#[derive(Debug)]
pub struct Admission<S> {
    pub(super) inner: Rc<S>,
    pub(super) policy: Policy<ServiceRequest>,
}

impl<S, B> Service<ServiceRequest> for Admission<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<ServiceResponse, Error>>>>;

    fn poll_ready(&self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let decision = self.policy.admit(&request, &HeadOf(&request));
        let inner = Rc::clone(&self.inner);
        Box::pin(async move {
            let mut body = Arriving::new(request.take_payload());
            let decided = match decision {
                Decision::Defer(deferred) => deferred.wait(|context| body.read(context)).await,
                decided => decided.resolve().await,
            };
            let mut call = match decided {
                Ok(call) => call,
                Err(refusal) => {
                    // actix-web hangs up a second after it has answered a request whose body is unread, and a
                    // caller that is still sending then misses the answer. So the body goes first.
                    let read = |context: &mut Context<'_>| {
                        body.read_ahead.clear();
                        body.read(context)
                    };
                    read_away(HeadOf(&request).is_http1(), read).await;
                    return Ok(request.into_response(rejection(&refusal)));
                }
            };
            request.set_payload(body.into_payload(&mut call));
            let mut answer = pin!(async {
                poll_fn(|context| inner.poll_ready(context)).await?;
                inner.call(request).await
            });
            let answer = poll_fn(|context| call.run(|| answer.as_mut().poll(context))).await;
            report(answer.map(ServiceResponse::map_into_boxed_body), call)
        })
    }
}

fn rejection(refusal: &Refusal) -> HttpResponse {
    let status = StatusCode::from_u16(refusal.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    let mut response = HttpResponse::build(status);
    for header in refusal.headers() {
        response.insert_header(header);
    }
    response.extensions_mut().insert(refusal.rejected());
    response.finish()
}

fn report(answer: Result<ServiceResponse, Error>, mut call: Call) -> Result<ServiceResponse, Error> {
    // An error is a response not yet built, such as an inner middleware's 401.
    let response = answer.inspect_err(|error| {
        call.finish(call.outcome_of(error.as_response_error().status_code().as_u16()))
    })?;
    let status = response.status().as_u16();
    let outcome = stated_in(response.response()).unwrap_or_else(|| call.outcome_of(status));
    Ok(response.map_body(|_, inner| {
        let length = match inner.size() {
            BodySize::None => Some(0),
            BodySize::Sized(length) => Some(length),
            BodySize::Stream => None,
        };
        BoxBody::new(Leaving { inner, reply: call.reply(status, outcome, length) })
    }))
}

fn stated_in(response: &HttpResponse) -> Option<Outcome> {
    let extensions = response.extensions();
    // An inner middleware's refusal, taken for overload, would feed itself.
    extensions.get().copied().or_else(|| extensions.get::<Rejected>().map(|_| Outcome::Ignored))
}
