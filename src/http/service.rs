use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use tower_service::Service;

use super::call::Call;
use super::dispatch::Dispatch;
use super::priority::with_priority;
use super::upload::is_incoming_upload;
use super::{AdmissionLayer, ResponseFuture};

/// The service that [`AdmissionLayer`] makes.
///
/// It is always ready. An admitted request waits for the inner service, and that wait is part of its latency.
#[derive(Clone, Debug)]
pub struct Admission<S> {
    pub(super) inner: S,
    pub(super) settings: Arc<AdmissionLayer>,
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Admission<S>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
    ResBody: Default,
{
    type Response = Response<ResBody>;
    type Error = S::Error;
    type Future = ResponseFuture<S, ReqBody>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let settings = &*self.settings;
        let (head, body) = request.into_parts();
        let (call, priority) = match settings.selector.class(&head) {
            None => (Call::Settled, None),
            Some(class) => match class.try_admit() {
                Err(rejected) => return ResponseFuture::rejected(settings.rejection_status, rejected),
                Ok(permit) => {
                    let untimed = settings.selector.is_untimed(&head)
                        || (!settings.time_uploads && is_incoming_upload(&head));
                    (Call::begin(&class, permit, untimed), Some(class.priority()))
                }
            },
        };
        let request = Request::from_parts(head, body);
        let dispatch = with_priority(priority, || Dispatch::start(&mut self.inner, request));
        ResponseFuture::admitted(dispatch, call, priority, settings.rules.clone())
    }
}
