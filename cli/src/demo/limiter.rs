//! What stands between the callers and the service.

use axum::Router;
use hyper::Uri;
use hyper::http::request::Parts;
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Engine, Priority};

use super::plan::Plan;

pub struct Limiter {
    pub name: &'static str,
    /// For the live view.
    pub(super) engine: Option<Engine>,
    pub(super) guard: Box<dyn FnOnce(Router) -> Router + Send>,
}

impl Limiter {
    /// `guard` wraps the service. It rejects a request by answering 503 or 429.
    pub fn new(name: &'static str, guard: impl FnOnce(Router) -> Router + Send + 'static) -> Self {
        Self { name, engine: None, guard: Box::new(guard) }
    }

    pub fn none() -> Self {
        Self::new("none", |service| service)
    }

    /// With no setting: all that the engine learns from the plan is which classes there are.
    pub fn tidegate(plan: &Plan) -> Result<(Self, Engine), tidegate::Error> {
        let engine = Engine::builder().build()?;
        let classes: Vec<Class> = plan
            .classes()
            .iter()
            .map(|&class| engine.class(class.as_str(), class))
            .collect::<Result<_, _>>()?;
        let layer = AdmissionLayer::with_classifier(move |request: &Parts| {
            let priority = class_of(&request.uri)?;
            classes.iter().find(|class| class.priority() == priority).cloned()
        });
        let limiter = Self::new("tidegate", |service| service.layer(layer));
        Ok((Self { engine: Some(engine.clone()), ..limiter }, engine))
    }
}

/// A request's path is the name of its class.
pub fn class_of(uri: &Uri) -> Option<Priority> {
    uri.path().strip_prefix('/')?.parse().ok()
}
