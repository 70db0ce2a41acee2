//! A `[[rules]]` table: which requests belong to which class.

use serde::Deserialize;

use super::methods::Methods;
use super::route::Route;
use super::spelling::Quoted;

/// A condition that is `None` holds for every request.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "RuleTable")]
pub(super) struct Rule {
    /// `None`: the requests are exempt.
    pub class: Option<String>,
    pub route: Option<Route>,
    pub methods: Option<Methods>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[rules]] table")]
struct RuleTable {
    class: Option<String>,
    #[serde(default)]
    exempt: bool,
    route: Option<Route>,
    method: Option<Methods>,
    grpc_service: Option<String>,
    grpc_method: Option<String>,
}

impl Rule {
    pub fn matches(&self, method: &str, path: &str) -> bool {
        self.route.as_ref().is_none_or(|route| route.matches(path))
            && self.methods.as_ref().is_none_or(|methods| methods.matches(method))
    }

    /// Whether this matches every request that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        covers(&self.route, &other.route, Route::covers)
            && covers(&self.methods, &other.methods, Methods::covers)
    }
}

fn covers<T>(ours: &Option<T>, theirs: &Option<T>, covers: fn(&T, &T) -> bool) -> bool {
    ours.as_ref().is_none_or(|ours| theirs.as_ref().is_some_and(|theirs| covers(ours, theirs)))
}

impl TryFrom<RuleTable> for Rule {
    type Error = String;

    fn try_from(table: RuleTable) -> Result<Self, String> {
        let RuleTable { class, exempt, route, method, grpc_service, grpc_method } = table;
        match (&class, exempt) {
            (None, false) => return Err("a rule needs a `class`, or `exempt = true`".into()),
            (Some(_), true) => return Err("exempt: a rule has a `class` or is exempt, not both".into()),
            _ => {}
        }
        match grpc_service {
            None if grpc_method.is_some() => Err("grpc_method: it needs a `grpc_service` beside it".into()),
            None => Ok(Self { class, route, methods: method }),
            Some(_) if route.is_some() || method.is_some() => {
                Err("grpc_service: it cannot be combined with `route` or `method`; write two rules".into())
            }
            Some(service) => {
                let route = grpc_route(&service, grpc_method.as_deref())?;
                Ok(Self { class, route: Some(route), methods: Some(Methods::post()) })
            }
        }
    }
}

/// A gRPC call is a `POST` to `/package.Service/Method`.
fn grpc_route(service: &str, method: Option<&str>) -> Result<Route, String> {
    let is_name =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if !service.split('.').all(is_name) {
        let given = Quoted(service);
        return Err(format!(
            "grpc_service: {given} is not a service's full name, such as \"shop.v1.Orders\""
        ));
    }
    if let Some(method) = method.filter(|method| !is_name(method)) {
        return Err(format!("grpc_method: {} is not a method's name, such as \"Create\"", Quoted(method)));
    }
    format!("/{service}/{}", method.unwrap_or("{method}")).parse()
}
