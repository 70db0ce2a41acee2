//! The hand-tuned rival: one count of work in flight for each replica, with a cap for each priority.

use std::collections::VecDeque;

use tidegate::Outcome;

use super::{Decision, Gate};
use crate::sim::scenario::values::Nanos;
use crate::sim::setup::Setup;
use crate::sim::traffic::Request;

/// The caps of critical, normal and bulk, in multiples of the worker count.
const CAPS: [usize; 3] = [4, 2, 1];

#[derive(Clone, Default)]
struct Replica {
    in_flight: usize,
    /// By priority: requests, and when each gives up.
    waiting: [VecDeque<(Request, Nanos)>; 3],
}

pub struct Counter<'a> {
    setup: &'a Setup<'a>,
    caps: [usize; 3],
    replicas: Vec<Replica>,
    decided: VecDeque<(Request, Option<u16>)>,
    now: Nanos,
}

impl<'a> Counter<'a> {
    pub fn tuned(setup: &'a Setup<'a>) -> Self {
        let workers = setup.scenario.backend.workers.0;
        Self { caps: CAPS.map(|cap| (cap * workers).div_ceil(setup.replicas)), ..Self::unlimited(setup) }
    }

    pub fn unlimited(setup: &'a Setup<'a>) -> Self {
        let replicas = vec![Replica::default(); setup.replicas];
        Self { setup, caps: [usize::MAX; 3], replicas, decided: VecDeque::new(), now: 0 }
    }
}

impl Gate for Counter<'_> {
    /// The replica.
    type Pass = u16;

    fn advance(&mut self, now: Nanos) {
        self.now = now;
    }

    fn ask(&mut self, request: Request) -> Decision<u16> {
        let group = &self.setup.groups[request.group as usize];
        let (replica, rank) =
            (&mut self.replicas[usize::from(request.replica)], group.rank().min(CAPS.len() - 1));
        let has_room = replica.in_flight < self.caps[rank];
        if let Some(wait @ 1..) = group.wait.filter(|_| !has_room) {
            replica.waiting[rank].push_back((request, self.now + wait));
            return Decision::Later(0);
        }
        replica.in_flight += usize::from(has_room);
        Decision::Now(has_room.then_some(request.replica))
    }

    fn waiting(&self) -> usize {
        self.replicas.iter().flat_map(|replica| &replica.waiting).map(VecDeque::len).sum()
    }

    fn next_decided(&mut self) -> Option<(Request, Option<u16>)> {
        self.decided.pop_front()
    }

    /// Waiters need no timer: there are some only while a call is in flight, and each call ends here.
    fn end(&mut self, pass: u16, _: Outcome) {
        let replica = &mut self.replicas[usize::from(pass)];
        replica.in_flight -= 1;
        for (waiting, cap) in replica.waiting.iter_mut().zip(self.caps) {
            while let Some(&(request, gives_up)) = waiting.front() {
                let in_time = self.now <= gives_up;
                if in_time && replica.in_flight >= cap {
                    break;
                }
                waiting.pop_front();
                replica.in_flight += usize::from(in_time);
                self.decided.push_back((request, in_time.then_some(pass)));
            }
        }
    }
}
