//! The queue's order over seeded histories, against a plain list of those who wait.

use fastrand::Rng;

use super::list::Ticket;
use super::queue::{MOST_PASSES, Queue};
use super::request::{Bound, Kind, Request};
use crate::admission::ask::Ask;
use crate::admission::fairness::{Fairness, KeyHash, Lane};
use crate::admission::lines::Patience;
use crate::time::{Nanos, Timestamp};
use crate::{Priority, Reason};

const CLASSES: u32 = 9;

fn priority_of(slot: u32) -> Priority {
    Priority::ALL[slot as usize % 3]
}

#[derive(Clone, Copy, Debug)]
struct Known {
    ticket: Ticket,
    slot: u32,
    request: Request,
}

impl Known {
    fn lane(&self) -> Lane {
        self.request.key.map_or(Lane::NONE, KeyHash::lane)
    }
}

struct History {
    queue: Queue<()>,
    /// In the order in which they came.
    known: Vec<Known>,
    keys: Fairness,
    patience: Patience,
    now: Timestamp,
    random: Rng,
}

impl History {
    fn new(seed: u64) -> Self {
        let (patience, now) = (Patience::default(), Timestamp::ORIGIN);
        patience.longest.set(Nanos::from_millis(400));
        patience.stale_after.set(Nanos::from_millis(100));
        patience.gone_after.set(Nanos::FOREVER);
        let (keys, random) = (Fairness::new(now, true), Rng::with_seed(seed));
        Self { queue: Queue::new(), known: Vec::new(), keys, patience, now, random }
    }

    fn join(&mut self, slot: u32, key: Option<u8>, kind: Kind) {
        self.now = self.now + Nanos::from_millis(self.random.u64(1..10));
        let longest = if kind == Kind::Timed { Nanos::from_millis(600) } else { Nanos::FOREVER };
        let (bound, key) =
            (Bound { kind, longest, late: Reason::Timeout }, key.map(|key| self.keys.hash(&key)));
        let request = Request { ask: Ask::Permit(1), key, bound, since: self.now };
        let line =
            self.queue.line_of(slot).unwrap_or_else(|| self.queue.open((), slot, priority_of(slot), 0));
        self.known.push(Known { ticket: self.queue.push(line, request, priority_of(slot)), slot, request });
        self.queue.make_ready(line, priority_of(slot), self.now);
    }

    fn remove(&mut self, ticket: Ticket) -> Known {
        self.queue.unlink(ticket);
        self.queue.waiters.remove(ticket);
        self.known.remove(self.known.iter().position(|known| known.ticket == ticket).unwrap())
    }

    fn next(&self) -> Option<Known> {
        let ticket = self
            .queue
            .next_in(self.queue.next_line()?, self.now, &self.patience, |lane| self.keys.places(lane));
        self.known.iter().find(|known| known.ticket == ticket).copied()
    }

    /// Serves the next waiter, whose work ends at once.
    fn serve(&mut self) -> Known {
        let ticket = self.next().unwrap().ticket;
        self.queue.note_grant(ticket, 0, self.now);
        self.remove(ticket)
    }

    /// Joins, leaves, holds a line, or changes what a class or a key holds.
    fn stir(&mut self) {
        let (slot, key) = (self.random.u32(..CLASSES), self.random.u8(..5).checked_sub(1));
        match (self.random.u8(..10), self.queue.line_of(slot)) {
            (0, _) if !self.known.is_empty() => {
                let at = self.random.usize(..self.known.len());
                self.remove(self.known[at].ticket);
            }
            (1, Some(line)) => self.queue.send_back(line, priority_of(slot), false),
            (2, Some(line)) => self.queue.lines[line].places = self.random.u32(..4),
            (3, _) => _ = self.keys.charge(self.keys.hash(&key.unwrap_or(0)), 1),
            (4 | 5, _) if self.next().is_some() => _ = self.serve(),
            _ => {
                let kind = self.random.choice([Kind::Patient, Kind::Timed, Kind::Backlog]).unwrap();
                self.join(slot, key, kind);
            }
        }
        assert_eq!(self.queue.len, self.known.len());
    }
}

fn after_each_step(check: impl Fn(&History)) {
    for mut history in (0..40).map(History::new) {
        for _ in 0..400 {
            history.stir();
            check(&history);
        }
    }
}

#[test]
fn the_next_is_of_the_first_priority_the_lightest_class_and_key_and_oldest_or_newest() {
    after_each_step(|history| {
        let History { queue, known, keys, now, patience, .. } = history;
        let line = |waiter: &Known| &queue.lines[queue.line_of(waiter.slot).unwrap()];
        let rank = |waiter: &Known| (priority_of(waiter.slot), line(waiter).places);
        let best = known.iter().filter(|waiter| line(waiter).is_ready).map(rank).min();
        assert_eq!(history.next().as_ref().map(rank), best);
        let Some(next) = history.next() else { return };
        let class = || known.iter().filter(|waiter| waiter.slot == next.slot);
        assert!(
            line(&next).is_ready
                && class().all(|waiter| keys.places(waiter.lane()) >= keys.places(next.lane()))
        );

        let lane = || class().filter(|waiter| waiter.lane() == next.lane());
        let oldest = lane().next().unwrap();
        let (kind, waited) = (oldest.request.bound.kind, now.since(oldest.request.since).as_micros() / 1000);
        let is_stale = match kind {
            Kind::Patient => (101..400).contains(&waited),
            Kind::Timed => (301..=600).contains(&waited),
            Kind::Backlog => false,
        };
        let newest = lane().rfind(|waiter| waiter.request.bound.kind == kind).unwrap();
        assert_eq!(next.ticket, if is_stale { newest.ticket } else { oldest.ticket }, "{patience:?}");
    });
}

#[test]
fn a_sweep_finds_all_whose_time_is_over_and_no_other() {
    after_each_step(|History { queue, known, now, patience, .. }| {
        let lines = (0..CLASSES).filter_map(|slot| queue.line_of(slot));
        let found: Vec<Ticket> = lines.flat_map(|line| queue.overdue(line, *now, patience)).collect();
        assert!(
            known
                .iter()
                .all(|waiter| found.contains(&waiter.ticket) == waiter.request.is_over(*now, patience))
        );
    });
}

#[test]
fn only_the_least_important_make_room_and_never_for_their_equals() {
    after_each_step(|History { queue, known, .. }| {
        let lowest = known.iter().map(|waiter| priority_of(waiter.slot)).max();
        for priority in Priority::ALL {
            let shed = queue.worst(priority).map(|ticket| queue.waiters[ticket].priority);
            assert_eq!(shed, lowest.filter(|&lowest| lowest > priority));
        }
    });
}

#[test]
fn equal_classes_and_equal_keys_take_turns_however_they_came() {
    for mut history in (0..20).map(History::new) {
        let mut callers: Vec<(u32, u8)> = (0..60).map(|at| (3 * (at % 3), (at % 4) as u8)).collect();
        history.random.shuffle(&mut callers);
        callers.into_iter().for_each(|(slot, key)| history.join(slot, Some(key), Kind::Backlog));
        for _ in 0..5 {
            let round = (0..12).map(|_| history.serve()).map(|served| (served.slot, served.lane()));
            assert_eq!(round.collect::<std::collections::BTreeSet<_>>().len(), 12);
        }
        assert!(history.queue.first_priority().is_none());
    }
}

#[test]
fn a_priority_is_starved_by_time_or_by_passes_but_only_while_it_holds_no_place() {
    let mut history = History::new(0);
    (0..=MOST_PASSES).for_each(|_| history.join(0, None, Kind::Backlog));
    history.join(2, None, Kind::Backlog);
    let (bulk, now, second) = (history.queue.line_of(2), history.now, Nanos::from_secs(1));
    assert_eq!(history.queue.starved_line(now + second, |_| second), bulk);
    for _ in 0..MOST_PASSES {
        assert_eq!((history.queue.starved_line(now, |_| second), history.serve().slot), (None, 0));
    }
    assert_eq!(history.queue.starved_line(now, |_| second), bulk);
    history.queue.lines[bulk.unwrap()].places = 1;
    assert_eq!(history.queue.starved_line(now + second, |_| second), None);
}
