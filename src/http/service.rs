//! The service that admits or refuses each HTTP request.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use tower_service::Service;

use super::call::Call;
use super::upload::is_incoming_upload;
use super::{AdmissionLayer, ResponseFuture};
use crate::Class;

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

    #[inline]
    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let settings = &*self.settings;
        // Taking a request apart copies it twice, which costs as much as admitting it.
        if let Some(class) = settings.selector.constant() {
            return settings.admit(&mut self.inner, class, false, request);
        }
        let (head, body) = request.into_parts();
        let class = settings.selector.class(&head);
        let untimed = class.is_some() && settings.selector.is_untimed(&head);
        let request = Request::from_parts(head, body);
        match class {
            Some(class) => settings.admit(&mut self.inner, &class, untimed, request),
            None => ResponseFuture::start(&mut self.inner, request, Call::Settled, None, &settings.rules),
        }
    }
}

impl AdmissionLayer {
    #[inline]
    fn admit<S: Service<Request<B>> + Clone, B>(
        &self,
        inner: &mut S,
        class: &Class,
        untimed: bool,
        request: Request<B>,
    ) -> ResponseFuture<S, B> {
        match class.try_admit() {
            Err(rejected) => ResponseFuture::rejected(self.rejection_status, rejected),
            Ok(permit) => {
                let untimed = untimed || (!self.time_uploads && is_incoming_upload(&request));
                let call = Call::begin(class, permit, untimed);
                ResponseFuture::start(inner, request, call, Some(class.priority()), &self.rules)
            }
        }
    }
}
