//! The builder methods that the middleware has in common, each written once over [`Policy`](super::Policy)'s.
//!
//! A type that takes them has a field `policy` and a function `with_policy`.

// Each feature uses some of them.
#![allow(unused_macros, unused_imports)]

/// For every middleware, on either side of a connection.
macro_rules! class_options {
    ($request:ty) => {
        /// Admits every request through `class`.
        pub fn new(class: $crate::Class) -> Self {
            Self::with_policy($crate::adapter::Policy::new(class))
        }

        /// Admits each request through the class that `pick` returns: a `Class`, or an `Option<Class>` whose
        /// `None` lets the request pass unguarded.
        pub fn from_fn<C: Into<Option<$crate::Class>>>(
            pick: impl Fn(&$request) -> C + Send + Sync + 'static,
        ) -> Self {
            let select = move |request: &$request| pick(request).into().map(Into::into);
            Self::with_policy($crate::adapter::Policy::from_fn(select))
        }

        /// Names requests whose duration says nothing about load, such as long polls. They pay their token
        /// and report their outcome, but are not timed and hold no place under any limit.
        pub fn untimed(mut self, untimed: impl Fn(&$request) -> bool + Send + Sync + 'static) -> Self {
            self.policy = self.policy.untimed(untimed);
            self
        }

        /// Lets a request wait this long for room at most. Zero refuses at once, and `Duration::MAX` sets no bound.
        ///
        /// By default a request waits for as long as the engine has learned to be worthwhile, and never so long
        /// that the deadline in its headers leaves no time for the work.
        pub fn wait(mut self, longest: std::time::Duration) -> Self {
            self.policy = self.policy.wait(longest);
            self
        }

        /// Shares each class fairly among callers: while it is limited, its heaviest keys give way first.
        /// Requests for which `key` gives `None` count as one caller.
        ///
        /// The key must be one that a caller cannot freely change, such as an account that has been
        /// authenticated. One who can counts as many callers. A key is hashed at once, and is never kept or shown.
        pub fn key<K: std::hash::Hash>(
            mut self,
            key: impl Fn(&$request) -> Option<K> + Send + Sync + 'static,
        ) -> Self {
            self.policy = self.policy.key(key);
            self
        }

        /// Like [`key`](Self::key), by the value of the header `name`. One that is missing, empty or repeated is
        /// no key.
        ///
        /// # Errors
        /// If `name` cannot be a header's.
        pub fn key_header(mut self, name: &str) -> Result<Self, $crate::Error> {
            self.policy = self.policy.key_header(name)?;
            Ok(self)
        }
    };
}

/// For middleware that reads HTTP statuses.
macro_rules! status_options {
    ($status:ty) => {
        /// Counts these statuses as overload, in place of 408, 503 and 504, and on the calling side 429.
        pub fn overload_statuses(mut self, statuses: impl IntoIterator<Item = $status>) -> Self {
            self.policy = self.policy.overload_statuses(statuses.into_iter().map(u16::from));
            self
        }
    };
}

/// For the middleware of servers. With a type of status, also for their HTTP refusals.
macro_rules! server_options {
    ($request:ty, $status:ty) => {
        $crate::adapter::options::server_options!($request);

        /// Answers a refusal with `status` in place of 503.
        ///
        /// # Errors
        /// If `status` is not from 400 to 599.
        pub fn rejection_status(mut self, status: $status) -> Result<Self, $crate::Error> {
            self.policy = self.policy.rejection_status(status.as_u16())?;
            Ok(self)
        }
    };
    ($request:ty) => {
        /// Names requests whose latency lasts until their response's body ends, and not just until its first chunk:
        /// an export that sends a title line, say, and only then runs its query.
        pub fn time_body(mut self, timed: impl Fn(&$request) -> bool + Send + Sync + 'static) -> Self {
            self.policy = self.policy.time_body(timed);
            self
        }

        /// Whether a refusal names its class and reason, in the headers `tidegate-class` and `tidegate-reason`.
        /// By default it does not, as any caller can read them.
        pub fn explain(mut self, explain: bool) -> Self {
            self.policy = self.policy.explain(explain);
            self
        }

        /// Lets the header `tidegate-priority` of a request for which `trusted` holds move it to the first of
        /// `classes` with that priority.
        ///
        /// The request keeps its own class when that has the priority already, when none of `classes` has it, or
        /// when the header is missing, repeated or unreadable. An unguarded request stays unguarded.
        ///
        /// Anyone can send the header: pass `|_| true` only on a listener that outsiders cannot reach.
        pub fn trust_priority(
            mut self,
            classes: impl IntoIterator<Item = $crate::Class>,
            trusted: impl Fn(&$request) -> bool + Send + Sync + 'static,
        ) -> Self {
            self.policy = self.policy.trust_priority(classes, trusted);
            self
        }
    };
}

/// For the tower layers.
macro_rules! tower_options {
    () => {
        /// Admits each request through the class that `classifier` picks.
        pub fn with_classifier(classifier: impl $crate::http::Classify + Send + Sync + 'static) -> Self {
            Self::with_policy($crate::adapter::Policy::lending(move |request, admit| {
                classifier.classify(request, admit)
            }))
        }

        /// Whether an error from the inner service, such as a timeout or a refused connection, counts as overload
        /// (the default) or is ignored.
        pub fn errors_are_overload(mut self, overload: bool) -> Self {
            self.policy = self.policy.errors_are_overload(overload);
            self
        }
    };
}

/// For the services that the tower layers make, each around an `inner: S`.
macro_rules! inner_accessors {
    () => {
        /// The wrapped service.
        pub fn get_ref(&self) -> &S {
            &self.inner
        }

        /// The wrapped service.
        pub fn get_mut(&mut self) -> &mut S {
            &mut self.inner
        }

        /// Unwraps the service.
        pub fn into_inner(self) -> S {
            self.inner
        }
    };
}

pub(crate) use {class_options, inner_accessors, server_options, status_options, tower_options};
