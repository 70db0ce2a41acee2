//! The service that admits or refuses each request of one worker.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::body::MessageBody;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::{Error, HttpResponse};

use super::bodies::{time_response, watch_request};
use super::head::HeadOf;
use crate::adapter::{Call, Policy, Refusal};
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
            let mut call = match decision.resolve().await {
                Ok(call) => call,
                // actix-web itself reads a dropped body away, or announces that it will close the connection.
                Err(refusal) => return Ok(request.into_response(rejection(&refusal))),
            };
            watch_request(&mut request, &mut call);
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
    let outcome = match &answer {
        Ok(response) => {
            stated_in(response.response()).unwrap_or_else(|| call.outcome_of(response.status().as_u16()))
        }
        // An error is a response not yet built, such as an inner middleware's 401.
        Err(error) => call.outcome_of(error.as_response_error().status_code().as_u16()),
    };
    if outcome == Outcome::Success && call.times_body() {
        return answer.map(|response| response.map_body(|_, body| time_response(body, call)));
    }
    call.finish(outcome);
    answer
}

fn stated_in(response: &HttpResponse) -> Option<Outcome> {
    let extensions = response.extensions();
    // An inner middleware's shedding, taken for overload, would feed itself.
    extensions.get().copied().or_else(|| extensions.get::<Rejected>().map(|_| Outcome::Ignored))
}
