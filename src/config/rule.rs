//! A `[[rules]]` table: which requests belong to which class.

use serde::Deserialize;

use super::Interval;
use super::methods::Methods;
use super::route::Route;
use super::spelling::Quoted;
use crate::header_name::header_name;

/// A condition that is `None` holds for every request.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rule {
    /// `None`: the requests are exempt.
    pub class: Option<String>,
    pub route: Option<Route>,
    pub methods: Option<Methods>,
    pub options: RuleOptions,
}

/// What the middleware does with the requests that match, besides admitting them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct RuleOptions {
    pub untimed: bool,
    pub time_body: bool,
    pub explain: bool,
    pub wait: Option<Interval>,
    /// In lower case.
    pub key_header: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[rules]] table")]
pub(super) struct RuleTable {
    class: Option<String>,
    #[serde(default)]
    exempt: bool,
    route: Option<Route>,
    method: Option<Methods>,
    grpc_service: Option<String>,
    grpc_method: Option<String>,
    #[serde(default)]
    untimed: bool,
    #[serde(default)]
    time_body: bool,
    #[serde(default)]
    explain: bool,
    wait: Option<Interval>,
    key_header: Option<String>,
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

impl RuleTable {
    /// Checks the keys against one another. `path` is the table's own, and starts each error.
    pub fn into_rule(self, path: &str) -> Result<Rule, String> {
        let refuse = |cause: &str| format!("{path}.{cause}");
        let options = self.options().map_err(|cause| refuse(&cause))?;
        let Self { class, exempt, route, method, grpc_service, grpc_method, .. } = self;
        match (&class, exempt) {
            (None, false) => return Err(format!("{path}: a rule needs a `class`, or `exempt = true`")),
            (Some(_), true) => return Err(refuse("exempt: a rule has a `class` or is exempt, not both")),
            _ => {}
        }
        match grpc_service {
            None if grpc_method.is_some() => Err(refuse("grpc_method: it needs a `grpc_service` beside it")),
            None => Ok(Rule { class, route, methods: method, options }),
            Some(_) if route.is_some() || method.is_some() => {
                Err(refuse("grpc_service: it cannot be combined with `route` or `method`; write two rules"))
            }
            Some(service) => {
                let route = grpc_route(&service, grpc_method.as_deref()).map_err(|cause| refuse(&cause))?;
                Ok(Rule { class, route: Some(route), methods: Some(Methods::post()), options })
            }
        }
    }

    fn options(&self) -> Result<RuleOptions, String> {
        let Self { untimed, time_body, explain, wait, .. } = *self;
        let given = [
            ("untimed", untimed),
            ("time_body", time_body),
            ("explain", explain),
            ("wait", wait.is_some()),
            ("key_header", self.key_header.is_some()),
        ];
        if let Some((key, _)) = given.iter().find(|(_, is_given)| *is_given && self.exempt) {
            return Err(format!("{key}: it has no effect on requests that are exempt"));
        }
        if untimed && time_body {
            return Err(
                "time_body: a request that is `untimed` has no timed body; keep one of the two".into()
            );
        }
        let key_header = self.key_header.as_deref().map(header_name).transpose();
        let key_header = key_header.map_err(|error| format!("key_header: {error}"))?;
        Ok(RuleOptions { untimed, time_body, explain, wait, key_header })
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
