//! The attempts whose deadline is running. They share one deadline, so the oldest is the next to time out.

use std::collections::VecDeque;

use super::scenario::values::Nanos;
use super::traffic::{CallId, Request};

pub struct Call<Pass> {
    pub request: Request,
    pub gives_up: Nanos,
    pub stage: Stage<Pass>,
}

pub enum Stage<Pass> {
    /// In a layer, with this ticket.
    Waiting(usize),
    /// At this time.
    Admitted(Nanos, Pass),
}

pub struct Calls<Pass> {
    /// From the oldest open call on, so the front is never `None`.
    window: VecDeque<Option<Call<Pass>>>,
    pub oldest: CallId,
}

impl<Pass> Calls<Pass> {
    pub fn new() -> Self {
        Self { window: VecDeque::new(), oldest: 0 }
    }

    /// The memory in use, in calls.
    pub fn held(&self) -> usize {
        self.window.len()
    }

    pub fn next_timeout(&self) -> Nanos {
        self.window.front().and_then(Option::as_ref).map_or(Nanos::MAX, |call| call.gives_up)
    }

    pub fn next_id(&self) -> CallId {
        self.oldest + self.window.len() as CallId
    }

    pub fn open(&mut self, call: Call<Pass>) -> CallId {
        self.window.push_back(Some(call));
        self.next_id() - 1
    }

    pub fn get(&mut self, id: CallId) -> Option<&mut Call<Pass>> {
        self.window.get_mut(id.checked_sub(self.oldest)? as usize)?.as_mut()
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
