//! A `[[rules]]` table: which requests belong to which class.

use serde::Deserialize;

use super::Interval;
use super::methods::Methods;
use super::route::Route;
use super::spelling::{Quoted, in_quotes};
use crate::header_name::header_name;

/// A request is compared with the rules one by one, so their number bounds its cost.
pub(super) const MAX_RULES: usize = 1_000;

/// A condition that is `None` holds for every request.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[rules]] table")]
pub(crate) struct Rule {
    /// `None`: the requests are exempt.
    pub(super) class: Option<String>,
    exempt: bool,
    pub(super) route: Option<Route>,
    pub(super) method: Option<Methods>,
    grpc_service: Option<String>,
    grpc_method: Option<String>,
    pub untimed: bool,
    pub time_body: bool,
    pub explain: bool,
    pub wait: Option<Interval>,
    /// In lower case.
    pub key_header: Option<String>,
}

impl Rule {
    pub(super) fn for_all(class: &str) -> Self {
        Self { class: Some(class.to_owned()), ..Self::default() }
    }

    pub(super) fn matches(&self, method: &str, path: &str) -> bool {
        self.route.as_ref().is_none_or(|route| route.matches(path))
            && self.method.as_ref().is_none_or(|methods| methods.matches(method))
    }

    /// Whether this matches every method that `other` does.
    pub(super) fn covers_methods(&self, other: &Self) -> bool {
        self.method
            .as_ref()
            .is_none_or(|ours| other.method.as_ref().is_some_and(|theirs| ours.covers(theirs)))
    }

    /// The options of the middleware that the rule sets, each with its value in TOML.
    pub(super) fn options(&self) -> impl Iterator<Item = (&'static str, String)> {
        let options = [
            ("untimed", self.untimed.then(|| true.to_string())),
            ("time_body", self.time_body.then(|| true.to_string())),
            ("explain", self.explain.then(|| true.to_string())),
            ("wait", self.wait.map(in_quotes)),
            ("key_header", self.key_header.as_ref().map(in_quotes)),
        ];
        options.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    /// Checks the keys against one another, and turns those of gRPC into a route. An error continues the table's path.
    pub(super) fn settle(&mut self) -> Result<(), String> {
        match (&self.class, self.exempt, self.options().next()) {
            (None, false, _) => return Err(": a rule needs a `class`, or `exempt = true`".into()),
            (Some(_), true, _) => return Err(".exempt: a rule has a `class` or is exempt, not both".into()),
            (_, true, Some((key, _))) => return Err(format!(".{key}: it has no effect on exempt requests")),
            _ => {}
        }
        if self.untimed && self.time_body {
            return Err(".time_body: an `untimed` request has no timed body; keep one of the two".into());
        }
        let key_header = self.key_header.as_deref().map(header_name).transpose();
        self.key_header = key_header.map_err(|error| format!(".key_header: {error}"))?;
        match (self.grpc_service.take(), self.grpc_method.take()) {
            (None, None) => {}
            (None, Some(_)) => return Err(".grpc_method: it needs a `grpc_service` beside it".into()),
            _ if self.route.is_some() || self.method.is_some() => {
                return Err(
                    ".grpc_service: it cannot be combined with `route` or `method`; write two rules".into()
                );
            }
            (Some(service), method) => {
                self.route = Some(grpc_route(&service, method.as_deref())?);
                self.method = Some(Methods::post());
            }
        }
        Ok(())
    }
}

/// A gRPC call is a `POST` to `/package.Service/Method`.
fn grpc_route(service: &str, method: Option<&str>) -> Result<Route, String> {
    let is_name =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if !service.split('.').all(is_name) {
        let given = Quoted(service);
        return Err(format!(
            ".grpc_service: {given} is not a service's full name, such as \"shop.v1.Orders\""
        ));
    }
    if let Some(method) = method.filter(|method| !is_name(method)) {
        return Err(format!(".grpc_method: {} is not a method's name, such as \"Create\"", Quoted(method)));
    }
    format!("/{service}/{}", method.unwrap_or("{method}")).parse()
}
