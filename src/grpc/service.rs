//! The service that admits or refuses each gRPC call.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::future::State;
use super::request_body::SharedCall;
use super::{AdmissionLayer, RequestBody, ResponseBody, ResponseFuture};
use crate::http::call::Call;
use crate::http::dispatch::Dispatch;
use crate::http::priority::with_priority;

/// The service that [`AdmissionLayer`] makes.
///
/// It is always ready. An admitted call waits for the inner service, and that wait is part of its latency.
#[derive(Clone, Debug)]
pub struct Admission<S> {
    pub(super) inner: S,
    pub(super) settings: Arc<AdmissionLayer>,
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Admission<S>
where
    S: Service<Request<RequestBody<ReqBody>>, Response = Response<ResBody>> + Clone,
    ResBody: Body + Unpin,
{
    type Response = Response<ResponseBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, ReqBody>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (head, body) = request.into_parts();
        let call = match self.settings.selector.class(&head) {
            None => None,
            Some(class) => {
                let call = match class.try_admit() {
                    Ok(permit) => Call::begin(&class, permit, self.settings.selector.is_untimed(&head)),
                    Err(rejected) => {
                        return ResponseFuture::new(State::Rejected {
                            code: self.settings.rejection_code,
                            rejected,
                        });
                    }
                };
                Some(SharedCall::new(class.into_owned(), call))
            }
        };
        let priority = call.as_ref().map(|call| call.class.priority());
        let request = Request::from_parts(head, RequestBody::new(body, call.as_ref()));
        let dispatch = with_priority(priority, || Dispatch::start(&mut self.inner, request));
        let (rules, codes) = (self.settings.rules.clone(), self.settings.codes);
        ResponseFuture::new(State::Admitted { dispatch, call, priority, rules, codes })
    }
}
