//! Who goes next, and who is shed first. It has no lock and no clock.
//!
//! Each class that has waiters has a line, and each of its keys a lane in that line. The next to go is of the most
//! important priority; of the line, and then the lane, that holds the fewest places; and the oldest there, or the
//! newest once the oldest is stale. Equals take turns.

use std::collections::BTreeMap;
use std::task::Waker;

use super::list::{COMPARED, List, Slab, Ticket};
use super::request::{Kind, Request};
use crate::Priority;
use crate::admission::ask::Answer;
use crate::admission::fairness::{KeyHash, Lane};
use crate::admission::lines::Patience;
use crate::time::{Nanos, Timestamp};

/// A priority that holds no place goes first once it has been passed over this often. That costs the others 1 %.
pub(super) const MOST_PASSES: u32 = 100;

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) request: Request,
    /// Its class's when it came.
    pub(super) priority: Priority,
    pub(super) waker: Option<Waker>,
    /// It is in the order until it has one. Only until then do its tickets name anything.
    pub(super) answer: Option<Answer>,
    pub(super) line: Ticket,
    lane: Ticket,
}

/// The waiters of one key.
#[derive(Debug)]
struct LaneLists {
    key: Lane,
    by_kind: [List; 3],
}

/// The waiters of one class.
#[derive(Debug)]
pub(super) struct Line<C> {
    pub(super) class: C,
    pub(super) slot: u32,
    /// The places that the class holds.
    pub(super) places: u32,
    /// The waiter that looks again when time alone could help, and when that is.
    pub(super) timer: Option<(Ticket, Timestamp)>,
    pub(super) priority: Priority,
    /// Whether it needs only the engine's room. If not, its own rate or cap holds it, and it blocks no other.
    pub(super) is_ready: bool,
    lanes: List,
}

#[derive(Debug, Default)]
struct Rank {
    /// The lines that are held, and those that are ready, by whose turn it is.
    lines: [List; 2],
    /// The hand-offs to more important work since it last had one, and when that was.
    passes: u32,
    served_at: Timestamp,
}

/// `C` stands for a class.
#[derive(Debug)]
pub(super) struct Queue<C> {
    pub(super) waiters: Slab<Waiter>,
    pub(super) lines: Slab<Line<C>>,
    lanes: Slab<LaneLists>,
    by_slot: Vec<Option<Ticket>>,
    /// The lanes, by their class's slot and their key.
    index: BTreeMap<(u32, Lane), Ticket>,
    ranks: [Rank; 3],
    /// The waiters in the order.
    pub(super) len: usize,
}

impl<C> Queue<C> {
    pub(super) fn new() -> Self {
        let (by_slot, index, ranks, len) = Default::default();
        Self { waiters: Slab::EMPTY, lines: Slab::EMPTY, lanes: Slab::EMPTY, by_slot, index, ranks, len }
    }

    pub(super) fn line_of(&self, slot: u32) -> Option<Ticket> {
        *self.by_slot.get(slot as usize)?
    }

    /// Adds a held line, which the caller then joins.
    pub(super) fn open(&mut self, class: C, slot: u32, priority: Priority, places: u32) -> Ticket {
        let line =
            Line { class, slot, places, timer: None, priority, is_ready: false, lanes: List::default() };
        self.by_slot.resize(self.by_slot.len().max(slot as usize + 1), None);
        *self.by_slot[slot as usize].insert(self.lines.push(&mut self.ranks[priority.index()].lines[0], line))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, line: Ticket, request: Request, priority: Priority) -> Ticket {
        let (key, Line { slot, lanes, .. }) =
            (request.key.map_or(Lane::NONE, KeyHash::lane), &mut self.lines[line]);
        let last = lanes.newest.filter(|&lane| self.lanes[lane].key == key);
        let new_lane = || self.lanes.push(lanes, LaneLists { key, by_kind: Default::default() });
        let lane = last.unwrap_or_else(|| *self.index.entry((*slot, key)).or_insert_with(new_lane));
        self.len += 1;
        let waiter = Waiter { request, priority, waker: None, answer: None, line, lane };
        self.waiters.push(&mut self.lanes[lane].by_kind[request.bound.kind as usize], waiter)
    }

    /// Takes a waiter out of the order, with its lane and its line if it was their last. It stays among the `waiters`.
    pub(super) fn unlink(&mut self, ticket: Ticket) {
        let Waiter { line, lane, request, .. } = self.waiters[ticket];
        self.waiters.unlink(&mut self.lanes[lane].by_kind[request.bound.kind as usize], ticket);
        self.len -= 1;
        let Line { slot, lanes, priority, is_ready, timer, .. } = &mut self.lines[line];
        timer.take_if(|timer| timer.0 == ticket);
        if self.lanes[lane].by_kind.iter().all(|list| list.oldest.is_none()) {
            self.lanes.unlink(lanes, lane);
            self.index.remove(&(*slot, self.lanes.remove(lane).key));
        }
        if lanes.oldest.is_none() {
            let list = &mut self.ranks[priority.index()].lines[usize::from(*is_ready)];
            self.lines.unlink(list, line);
            self.by_slot[self.lines.remove(line).slot as usize] = None;
        }
    }

    /// Puts a line behind the others that are as important, and as ready.
    pub(super) fn send_back(&mut self, line: Ticket, priority: Priority, is_ready: bool) {
        let was = (self.lines[line].priority, self.lines[line].is_ready);
        self.lines.unlink(&mut self.ranks[was.0.index()].lines[usize::from(was.1)], line);
        self.lines.link(&mut self.ranks[priority.index()].lines[usize::from(is_ready)], line);
        (self.lines[line].priority, self.lines[line].is_ready) = (priority, is_ready);
    }

    /// Lets a line compete for the engine's room, at this priority.
    pub(super) fn make_ready(&mut self, line: Ticket, priority: Priority, now: Timestamp) {
        let rank = &mut self.ranks[priority.index()];
        if rank.lines[1].oldest.is_none() {
            (rank.passes, rank.served_at) = (0, now);
        }
        if !self.lines[line].is_ready || self.lines[line].priority != priority {
            self.send_back(line, priority, true);
        }
    }

    /// Notes that a waiter of a ready line is given `places`, so that its equals have the next turn.
    pub(super) fn note_grant(&mut self, ticket: Ticket, places: u32, now: Timestamp) {
        let Waiter { line, lane, .. } = self.waiters[ticket];
        let Line { lanes, places: held, priority, .. } = &mut self.lines[line];
        *held = held.saturating_add(places);
        self.lanes.send_back(lanes, lane);
        let [rank, below @ ..] = &mut self.ranks[priority.index()..] else { return };
        self.lines.send_back(&mut rank.lines[1], line);
        (rank.passes, rank.served_at) = (0, now);
        below.iter_mut().for_each(|rank| rank.passes = rank.passes.saturating_add(1));
    }

    pub(super) fn note_end(&mut self, slot: u32, places: u32) {
        let Some(line) = self.line_of(slot) else { return };
        self.lines[line].places = self.lines[line].places.saturating_sub(places);
    }

    /// The most important priority that waits for the engine's room.
    pub(super) fn first_priority(&self) -> Option<Priority> {
        Priority::ALL.into_iter().find(|priority| self.ranks[priority.index()].lines[1].oldest.is_some())
    }

    /// The line that goes next, unless one is starved.
    pub(super) fn next_line(&self) -> Option<Ticket> {
        self.lines.lightest(self.ranks[self.first_priority()?.index()].lines[1], |line| line.places)
    }

    /// A line of a priority that holds no place, and has had none for too long.
    pub(super) fn starved_line(&self, now: Timestamp, after: impl Fn(usize) -> Nanos) -> Option<Ticket> {
        (1..3).find_map(|rank| {
            let Rank { lines: [_, ready], passes, served_at: at } = &self.ranks[rank];
            let first = ready.oldest.filter(|_| *passes >= MOST_PASSES || now.since(*at) >= after(rank))?;
            self.lines.iter(*ready).take(COMPARED).all(|line| self.lines[line].places == 0).then_some(first)
        })
    }

    /// The waiter of a line that goes next, or one whose time is over. `places` says what a key holds.
    pub(super) fn next_in(
        &self,
        line: Ticket,
        now: Timestamp,
        patience: &Patience,
        places: impl Fn(Lane) -> u32,
    ) -> Ticket {
        let lane = self.lanes.lightest(self.lines[line].lanes, |lane| places(lane.key));
        let lists = &self.lanes[lane.expect("no line is empty")].by_kind;
        let ends = lists.iter().filter_map(|list| list.oldest.zip(list.newest));
        let (oldest, newest) =
            ends.min_by_key(|ends| self.waiters[ends.0].request.since).expect("no lane is empty");
        let request = &self.waiters[oldest].request;
        if request.is_stale(now, patience) && !request.is_over(now, patience) { newest } else { oldest }
    }

    /// The waiters of a line whose time is over, from the old end of each list.
    pub(super) fn overdue(&self, line: Ticket, now: Timestamp, patience: &Patience) -> Vec<Ticket> {
        let lists = self.lanes.iter(self.lines[line].lanes).flat_map(|lane| self.lanes[lane].by_kind);
        let is_over = |&ticket: &Ticket| self.waiters[ticket].request.is_over(now, patience);
        lists.flat_map(|list| self.waiters.iter(list).take_while(is_over)).collect()
    }

    /// Who makes room in a full queue for a waiter of `priority`: one that is less important, and has the least to
    /// lose.
    pub(super) fn worst(&self, priority: Priority) -> Option<Ticket> {
        self.ranks[priority.index() + 1..].iter().rev().find_map(|rank| {
            let lines = rank.lines.iter().flat_map(|&lines| self.lines.iter(lines)).take(COMPARED);
            let mut lanes =
                lines.filter_map(|line| Some(&self.lanes[self.lines[line].lanes.oldest?].by_kind));
            let hurried = lanes.clone().find_map(|[patient, timed, _]| patient.oldest.or(timed.oldest));
            hurried.or_else(|| lanes.find_map(|lists| lists[Kind::Backlog as usize].newest))
        })
    }
}
