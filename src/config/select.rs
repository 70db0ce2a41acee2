//! A config's rules, for the middleware.

use std::borrow::Cow;

use super::LiveConfig;
use crate::adapter::{Head, Key, Selection, Treatment};

impl LiveConfig {
    /// As [`class_for`](Self::class_for), with the rule's options, for an [`adapter::Policy`](crate::adapter::Policy).
    pub fn selection_for(&self, head: &impl Head) -> Option<Selection<'static>> {
        self.lend(head, |Selection { class, treatment }| Selection {
            class: Cow::Owned(class.into_owned()),
            treatment,
        })
    }

    #[inline]
    fn lend<T>(&self, head: &impl Head, borrower: impl FnOnce(Selection<'_>) -> T) -> Option<T> {
        self.with_rule(head.method(), &head.path(), |class, rule| {
            let treatment = Treatment {
                untimed: rule.untimed,
                time_body: rule.time_body,
                explain: rule.explain,
                wait: rule.wait.map(Into::into),
                key: rule.key_header.as_ref().map(|name| Key::in_header(head, name)),
            };
            borrower(Selection { class: Cow::Borrowed(class), treatment })
        })
    }
}

#[cfg(feature = "tower")]
impl crate::http::Classify for LiveConfig {
    #[inline]
    fn classify(&self, request: &::http::request::Parts, admit: &mut dyn FnMut(Selection<'_>)) {
        self.lend(request, admit);
    }
}
