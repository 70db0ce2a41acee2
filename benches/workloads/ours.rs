//! tidegate's side of each row, through the public API. No row has a setting, but for the limit that it is about.

use tidegate::config::{Config, LiveConfig};
use tidegate::http::AdmissionLayer;
use tidegate::{Class, Engine, EngineBuilder, OwnedPermit, Permit, Priority};
use tower::Layer;

use super::post::{Payload, handler, through};
use super::work::{MANY, NewCaller, PLACES, Workload, drive, scattered, settle, sharing};

/// The POST is for the third rule.
const RULES: &str = r#"
version = 1
classes.checkout.priority = "critical"
classes.browse.priority = "normal"
classes.export.priority = "bulk"
rules = [
    { route = "/health", exempt = true },
    { route = "/export/*", class = "export" },
    { route = "/checkout", method = "POST", class = "checkout" },
    { class = "browse" },
]
"#;

/// Says which clock engines have, and who ticks them.
pub trait Start {
    fn engine(&mut self, builder: EngineBuilder) -> Engine;
    fn config(&mut self, config: Config) -> LiveConfig;
}

fn class_of(engine: &Engine, name: &str) -> Class {
    engine.class(name, Priority::Normal).expect("a new name")
}

fn plain_class(start: &mut dyn Start) -> Class {
    class_of(&start.engine(Engine::builder()), "plain")
}

/// One token an hour, and it is spent.
fn spent_class(engine: &Engine) -> Class {
    let class = engine.class_builder("spent", Priority::Normal).max_rate(1.0 / 3600.0).burst(1);
    let class = class.build().expect("valid settings");
    class.try_admit().expect("a bucket starts full").success();
    class
}

fn by_path(engine: &Engine, checkout: Class) -> NewCaller {
    let browse = class_of(engine, "browse");
    let layer = AdmissionLayer::from_fn(move |request| match request.uri.path() {
        "/health" => None,
        "/checkout" => Some(checkout.clone()),
        _ => Some(browse.clone()),
    });
    through(layer.layer(handler::<_, Payload>()))
}

pub fn post(start: &mut dyn Start) -> Workload {
    let engine = start.engine(Engine::builder());
    Workload::Admitted(by_path(&engine, class_of(&engine, "checkout")))
}

pub fn post_by_rules(start: &mut dyn Start) -> Workload {
    let layer = AdmissionLayer::with_classifier(start.config(RULES.parse().expect("a valid config")));
    Workload::Admitted(through(layer.layer(handler::<_, Payload>())))
}

/// The same POST as [`post`], to a class that has no token.
pub fn flood(start: &mut dyn Start) -> Workload {
    let engine = start.engine(Engine::builder());
    Workload::Refused(by_path(&engine, spent_class(&engine)))
}

pub fn await_with_room(start: &mut dyn Start) -> Workload {
    Workload::Admitted(sharing(plain_class(start), |class, _| {
        drive(async { settle(class.admit().await, Permit::success) })
    }))
}

pub fn hand_off(start: &mut dyn Start) -> Workload {
    let class = class_of(&start.engine(Engine::builder().max_in_flight(PLACES)), "shared");
    Workload::Tasks(Box::new(move |rounds| {
        let class = class.clone();
        Box::pin(async move {
            for round in 0..rounds {
                let Ok(permit) = class.admit().await else { return round };
                tokio::task::yield_now().await;
                permit.success();
            }
            rounds
        })
    }))
}

fn trying(class: Class) -> NewCaller {
    sharing(class, |class, _| settle(class.try_admit(), Permit::success))
}

pub fn try_admit(start: &mut dyn Start) -> Workload {
    Workload::Admitted(trying(plain_class(start)))
}

pub fn refusal(start: &mut dyn Start) -> Workload {
    Workload::Refused(trying(spent_class(&start.engine(Engine::builder()))))
}

pub fn paced(start: &mut dyn Start) -> Workload {
    Workload::Paced(trying(plain_class(start)))
}

pub fn classes(start: &mut dyn Start) -> Workload {
    let engine = start.engine(Engine::builder());
    let classes: Vec<Class> = (0..MANY).map(|name| class_of(&engine, &name.to_string())).collect();
    Workload::Admitted(sharing(classes, |classes, call| {
        settle(classes[scattered(call)].try_admit(), Permit::success)
    }))
}

pub fn owned(start: &mut dyn Start) -> Workload {
    Workload::Admitted(sharing(plain_class(start), |class, _| {
        settle(class.try_admit_owned(), OwnedPermit::success)
    }))
}
