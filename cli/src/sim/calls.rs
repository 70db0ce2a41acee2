//! The attempts that are in the backend. They share one deadline, so the oldest is the next to time out.

use std::collections::VecDeque;

use super::backend::CallId;
use super::scenario::values::Nanos;
use super::traffic::Request;

pub struct Call<Pass> {
    pub request: Request,
    pub admitted: Nanos,
    pub pass: Pass,
}

pub struct Calls<Pass> {
    /// From the oldest open call on, so the front is never `None`.
    window: VecDeque<Option<Call<Pass>>>,
    oldest: CallId,
    deadline: Nanos,
}

impl<Pass> Calls<Pass> {
    pub fn new(deadline: Nanos) -> Self {
        Self { window: VecDeque::new(), oldest: 0, deadline }
    }

    pub fn oldest(&self) -> CallId {
        self.oldest
    }

    /// The memory in use, in calls.
    pub fn held(&self) -> usize {
        self.window.len()
    }

    pub fn next_timeout(&self) -> Nanos {
        self.window.front().and_then(Option::as_ref).map_or(Nanos::MAX, |call| call.admitted + self.deadline)
    }

    pub fn open(&mut self, call: Call<Pass>) -> CallId {
        self.window.push_back(Some(call));
        self.oldest + self.window.len() as CallId - 1
    }

    /// `None` if the call is closed already.
    pub fn close(&mut self, id: CallId) -> Option<Call<Pass>> {
        let call = self.window.get_mut(id.checked_sub(self.oldest)? as usize)?.take();
        while self.window.front().is_some_and(Option::is_none) {
            self.window.pop_front();
            self.oldest += 1;
        }
        call
    }
}
