//! Who goes next, and who is shed first. It has no lock and no clock.
//!
//! Each class that has waiters has a line, and each of its keys a lane in that line. The next to go is of the most
//! important priority; of the line, and then the lane, that holds the fewest places; and the oldest there, or the
//! newest once the oldest is stale. Equals take turns.

use std::collections::{BTreeMap, BTreeSet};

use super::list::{List, Slab, Ticket};
use crate::Priority;
use crate::admission::fairness::Lane;
use crate::time::{Nanos, Timestamp};

/// So many lines or lanes are compared at most, those whose turn has longest been due.
const COMPARED: usize = 32;

/// A priority that holds no place goes first once it has been passed over this often. That costs the others 1 %.
const MOST_PASSES: u32 = 100;

/// What ends a wait that no permit ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::admission) enum Kind {
    /// The engine's patience, or a shorter time of its own.
    Patient,
    /// Its own timeout.
    Timed,
    /// Nothing. It keeps its order.
    Backlog,
}

/// What the order needs to know of a waiter.
#[derive(Clone, Copy, Debug)]
pub(in crate::admission) struct Stay {
    /// Its class's.
    pub(in crate::admission) slot: u32,
    pub(in crate::admission) lane: Lane,
    pub(in crate::admission) kind: Kind,
    pub(in crate::admission) since: Timestamp,
    /// Its own bound on the wait.
    pub(in crate::admission) longest: Nanos,
}

/// The engine's bounds on the waits of one priority.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patience {
    pub(super) longest: Nanos,
    pub(super) stale_after: Nanos,
    pub(super) gone_after: Nanos,
}

impl Stay {
    pub(super) fn is_over(&self, now: Timestamp, patience: Patience) -> bool {
        let waited = now.since(self.since);
        waited > self.longest || self.kind == Kind::Patient && waited >= patience.longest
    }

    /// With half of its time gone, its caller may not be there to see the work end.
    fn is_stale(&self, now: Timestamp, patience: Patience) -> bool {
        let waited = now.since(self.since);
        match self.kind {
            Kind::Backlog => false,
            Kind::Timed => waited + waited > self.longest || waited > patience.gone_after,
            Kind::Patient => waited + waited > self.longest || waited > patience.stale_after,
        }
    }
}

/// Members that take turns.
#[derive(Debug, Default)]
struct Ring<K> {
    by_turn: BTreeMap<u64, K>,
    last_turn: u64,
}

impl<K: Copy> Ring<K> {
    fn push(&mut self, member: K) -> u64 {
        self.last_turn += 1;
        self.by_turn.insert(self.last_turn, member);
        self.last_turn
    }

    fn send_back(&mut self, turn: &mut u64) {
        if *turn != self.last_turn
            && let Some(member) = self.by_turn.remove(turn)
        {
            *turn = self.push(member);
        }
    }

    fn lightest(&self, places: impl Fn(K) -> u32) -> Option<K> {
        let mut members = self.by_turn.values().copied().take(COMPARED);
        if self.by_turn.len() == 1 { members.next() } else { members.min_by_key(|&member| places(member)) }
    }
}

#[derive(Debug)]
struct LaneLists {
    by_kind: [List; 3],
    turn: u64,
}

/// The waiters of one class.
#[derive(Debug)]
pub(super) struct Line<C> {
    pub(super) class: C,
    /// The places that the class holds.
    pub(super) places: u32,
    priority: Priority,
    lanes: BTreeMap<Lane, LaneLists>,
    lane_ring: Ring<Lane>,
    /// `None` while its own rate or cap holds it.
    turn: Option<u64>,
}

#[derive(Debug, Default)]
struct Rank {
    /// The lines that need only the engine's room.
    ready: Ring<u32>,
    /// The hand-offs to more important work since it last had one, and when that was.
    passes: u32,
    served_at: Timestamp,
}

/// `C` stands for a class, and `W` is whatever else is kept with a waiter.
#[derive(Debug)]
pub(super) struct Queue<C, W> {
    pub(super) waiters: Slab<(Stay, W)>,
    /// By slot.
    lines: Vec<Option<Box<Line<C>>>>,
    by_priority: BTreeSet<(Priority, u32)>,
    ranks: [Rank; 3],
    len: usize,
}

impl<C, W> Queue<C, W> {
    pub(super) fn new() -> Self {
        let (lines, by_priority, ranks) = Default::default();
        Self { waiters: Slab::new(), lines, by_priority, ranks, len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn line(&mut self, slot: u32) -> Option<&mut Line<C>> {
        self.lines.get_mut(slot as usize)?.as_deref_mut()
    }

    pub(super) fn class(&self, slot: u32) -> Option<&C> {
        Some(&self.lines.get(slot as usize)?.as_ref()?.class)
    }

    pub(super) fn is_ready(&mut self, slot: u32) -> bool {
        self.line(slot).is_some_and(|line| line.turn.is_some())
    }

    /// Adds an empty line, which the caller then joins.
    pub(super) fn open(&mut self, slot: u32, priority: Priority, places: u32, class: C) {
        if self.lines.len() <= slot as usize {
            self.lines.resize_with(slot as usize + 1, || None);
        }
        let (lanes, lane_ring) = Default::default();
        self.lines[slot as usize] =
            Some(Box::new(Line { class, places, priority, lanes, lane_ring, turn: None }));
        self.by_priority.insert((priority, slot));
    }

    /// Removes a line if nobody is left in it.
    pub(super) fn close_if_empty(&mut self, slot: u32) {
        if let Some(priority) = self.line(slot).filter(|line| line.lanes.is_empty()).map(|line| line.priority)
        {
            self.hold(slot);
            self.by_priority.remove(&(priority, slot));
            self.lines[slot as usize] = None;
        }
    }

    /// Lets a line compete for the engine's room, at this priority.
    pub(super) fn make_ready(&mut self, slot: u32, priority: Priority, now: Timestamp) {
        let Some(before) = self.line(slot).map(|line| line.priority) else { return };
        if before != priority {
            self.hold(slot);
            self.by_priority.remove(&(before, slot));
            self.by_priority.insert((priority, slot));
        }
        let rank = &mut self.ranks[priority.index()];
        if let Some(line) = self.lines[slot as usize].as_mut().filter(|line| line.turn.is_none()) {
            if rank.ready.by_turn.is_empty() {
                (rank.passes, rank.served_at) = (0, now);
            }
            (line.priority, line.turn) = (priority, Some(rank.ready.push(slot)));
        }
    }

    /// Takes a line out of the competition, so that it blocks no other.
    pub(super) fn hold(&mut self, slot: u32) {
        if let Some((priority, turn)) =
            self.line(slot).and_then(|line| Some((line.priority, line.turn.take()?)))
        {
            self.ranks[priority.index()].ready.by_turn.remove(&turn);
        }
    }

    /// Its class must have a line.
    pub(super) fn push(&mut self, stay: Stay, waiter: W) -> Ticket {
        let line = self.lines[stay.slot as usize].as_mut().expect("the line was opened");
        let new_lane = || LaneLists { by_kind: Default::default(), turn: line.lane_ring.push(stay.lane) };
        let lane = line.lanes.entry(stay.lane).or_insert_with(new_lane);
        self.len += 1;
        self.waiters.push(&mut lane.by_kind[stay.kind as usize], (stay, waiter))
    }

    /// Takes a waiter out of the order. It stays among the `waiters`.
    pub(super) fn unlink(&mut self, ticket: Ticket) {
        let stay = self.waiters[ticket].0;
        let Some(line) = &mut self.lines[stay.slot as usize] else { return };
        let Some(lane) = line.lanes.get_mut(&stay.lane) else { return };
        self.waiters.unlink(&mut lane.by_kind[stay.kind as usize], ticket);
        self.len -= 1;
        if lane.by_kind.iter().all(|list| list.oldest.is_none()) {
            line.lane_ring.by_turn.remove(&lane.turn);
            line.lanes.remove(&stay.lane);
        }
    }

    /// Notes that a waiter was given `places`, so that its equals have the next turn.
    pub(super) fn note_grant(&mut self, stay: &Stay, places: u32, now: Timestamp) {
        let Some(line) = &mut self.lines[stay.slot as usize] else { return };
        line.places = line.places.saturating_add(places);
        if let Some(lane) = line.lanes.get_mut(&stay.lane) {
            line.lane_ring.send_back(&mut lane.turn);
        }
        let (rank, below) = self.ranks[line.priority.index()..].split_first_mut().expect("it has a rank");
        line.turn.iter_mut().for_each(|turn| rank.ready.send_back(turn));
        (rank.passes, rank.served_at) = (0, now);
        below.iter_mut().for_each(|rank| rank.passes = rank.passes.saturating_add(1));
    }

    /// The most important priority that waits for the engine's room.
    pub(super) fn first_priority(&self) -> Option<Priority> {
        Priority::ALL.into_iter().find(|priority| !self.ranks[priority.index()].ready.by_turn.is_empty())
    }

    /// The slot of the line that goes next, and whether that is because its priority is starved. With no
    /// `starved_after`, none counts as starved.
    pub(super) fn next_line(&self, now: Timestamp, starved_after: Option<Nanos>) -> Option<(u32, bool)> {
        let places = |slot: u32| self.lines[slot as usize].as_ref().map_or(0, |line| line.places);
        let starved = self.ranks[1..].iter().find_map(|rank| {
            let is_due = now.since(rank.served_at) >= starved_after? || rank.passes >= MOST_PASSES;
            let lines = rank.ready.by_turn.values().take(COMPARED);
            (is_due && lines.copied().all(|slot| places(slot) == 0)).then(|| rank.ready.lightest(places))?
        });
        let first = || self.ranks[self.first_priority()?.index()].ready.lightest(places);
        starved.map(|slot| (slot, true)).or_else(|| Some((first()?, false)))
    }

    /// The waiter of a line that goes next, or one whose time is over.
    pub(super) fn next_in(
        &self,
        slot: u32,
        now: Timestamp,
        patience: Patience,
        places: impl Fn(&C, Lane) -> u32,
    ) -> Option<Ticket> {
        let line = self.lines.get(slot as usize)?.as_ref()?;
        let lane = line.lanes.get(&line.lane_ring.lightest(|lane| places(&line.class, lane))?)?;
        let lists = lane.by_kind.iter().filter_map(|list| Some((list, &self.waiters[list.oldest?].0)));
        let (list, oldest) = lists.min_by_key(|(_, oldest)| oldest.since)?;
        if oldest.is_stale(now, patience) && !oldest.is_over(now, patience) {
            list.newest
        } else {
            list.oldest
        }
    }

    pub(super) fn lanes(&self, slot: u32) -> Vec<Lane> {
        self.lines
            .get(slot as usize)
            .into_iter()
            .flatten()
            .flat_map(|line| line.lanes.keys().copied())
            .collect()
    }

    /// A lane's oldest waiter of those that go by the engine's patience.
    pub(super) fn oldest_patient(&self, slot: u32, lane: Lane) -> Option<Ticket> {
        self.lines.get(slot as usize)?.as_ref()?.lanes.get(&lane)?.by_kind[Kind::Patient as usize].oldest
    }

    /// Who makes room in a full queue for a waiter of `priority`: one that is less important, and has the least to
    /// lose.
    pub(super) fn worst(&self, priority: Priority) -> Option<Ticket> {
        let &(lowest, _) = self.by_priority.last().filter(|(lowest, _)| *lowest > priority)?;
        let lines = self.by_priority.range((lowest, 0)..).take(COMPARED);
        let lanes = lines.filter_map(|&(_, slot)| self.lines[slot as usize].as_ref()?.lanes.values().next());
        let [patient, timed, backlog] =
            [0, 1, 2].map(|kind| lanes.clone().map(move |lane| lane.by_kind[kind]));
        patient
            .chain(timed)
            .find_map(|list| list.oldest)
            .or_else(|| backlog.clone().find_map(|list| list.newest))
    }
}
