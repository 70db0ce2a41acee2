//! A config's rules, for the middleware.

use super::LiveConfig;
use crate::adapter::{Head, Key, Selection, Treatment};

impl LiveConfig {
    /// As [`class_for`](Self::class_for), with the rule's options, for an [`adapter::Policy`](crate::adapter::Policy).
    pub fn selection_for(&self, head: &impl Head) -> Option<Selection> {
        self.with_rule(head.method(), &head.path(), |class, rule| {
            let treatment = Treatment {
                untimed: rule.untimed,
                time_body: rule.time_body,
                explain: rule.explain,
                wait: rule.wait.map(Into::into),
                key: rule.key_header.as_ref().map(|name| Key::in_header(head, name)),
            };
            Selection { class: class.clone(), treatment }
        })
    }
}

#[cfg(feature = "tower")]
impl crate::http::Classify for LiveConfig {
    fn classify(&self, request: &::http::request::Parts) -> Option<crate::Class> {
        self.class_for(request.method.as_str(), request.uri.path())
    }

    fn select(&self, request: &::http::request::Parts) -> Option<Selection> {
        self.selection_for(request)
    }
}
