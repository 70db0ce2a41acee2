//! Values in one vector, each on a doubly linked list or on none. Every step takes constant time.

use std::ops::{Index, IndexMut};

/// Names a value from its insertion to its removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::admission) struct Ticket(u32);

/// The ends of one list.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct List {
    pub(super) oldest: Option<Ticket>,
    pub(super) newest: Option<Ticket>,
}

#[derive(Debug)]
struct Node<T> {
    value: Option<T>,
    older: Option<Ticket>,
    newer: Option<Ticket>,
}

/// So many lines or lanes are compared at most, those whose turn has longest been due.
pub(super) const COMPARED: usize = 32;

/// An empty slab keeps room for this many, so that a flood's memory is given back and a short line's is reused.
const KEPT: usize = 256;

#[derive(Debug)]
pub(super) struct Slab<T> {
    nodes: Vec<Node<T>>,
    free: Vec<Ticket>,
}

impl<T> Slab<T> {
    pub(super) const EMPTY: Self = Self { nodes: Vec::new(), free: Vec::new() };

    fn node(&mut self, ticket: Ticket) -> &mut Node<T> {
        &mut self.nodes[ticket.0 as usize]
    }

    /// Adds a value at the new end of `list`.
    #[inline(always)]
    pub(super) fn push(&mut self, list: &mut List, value: T) -> Ticket {
        let ticket = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node { value: None, older: None, newer: None });
            Ticket(self.nodes.len() as u32 - 1)
        });
        self.node(ticket).value = Some(value);
        self.link(list, ticket);
        ticket
    }

    /// Puts a value that is on no list at the new end of this one.
    pub(super) fn link(&mut self, list: &mut List, ticket: Ticket) {
        (self.node(ticket).older, self.node(ticket).newer) = (list.newest, None);
        *list.newest.map_or(&mut list.oldest, |newest| &mut self.node(newest).newer) = Some(ticket);
        list.newest = Some(ticket);
    }

    /// Moves a value to the new end of its list.
    pub(super) fn send_back(&mut self, list: &mut List, ticket: Ticket) {
        if list.newest != Some(ticket) {
            self.unlink(list, ticket);
            self.link(list, ticket);
        }
    }

    pub(super) fn iter(&self, list: List) -> impl Iterator<Item = Ticket> + Clone {
        std::iter::successors(list.oldest, |ticket| self.nodes[ticket.0 as usize].newer)
    }

    /// The first that holds the fewest places, of the first [`COMPARED`].
    pub(super) fn lightest(&self, list: List, places: impl Fn(&T) -> u32) -> Option<Ticket> {
        let lightest = || self.iter(list).take(COMPARED).min_by_key(|&member| places(&self[member]));
        if list.oldest == list.newest { list.oldest } else { lightest() }
    }

    /// Takes a value off `list`, and keeps it.
    pub(super) fn unlink(&mut self, list: &mut List, ticket: Ticket) {
        let Node { older, newer, .. } = *self.node(ticket);
        *older.map_or(&mut list.oldest, |older| &mut self.node(older).newer) = newer;
        *newer.map_or(&mut list.newest, |newer| &mut self.node(newer).older) = older;
    }

    /// For a value that is on no list.
    #[inline(always)]
    pub(super) fn remove(&mut self, ticket: Ticket) -> T {
        let value = self.node(ticket).value.take().expect("a ticket is removed once");
        self.free.push(ticket);
        if self.free.len() == self.nodes.len() && self.nodes.len() > KEPT {
            *self = Self::EMPTY;
        }
        value
    }
}

impl<T> Index<Ticket> for Slab<T> {
    type Output = T;

    fn index(&self, ticket: Ticket) -> &T {
        self.nodes[ticket.0 as usize].value.as_ref().expect("a ticket is not used after its removal")
    }
}

impl<T> IndexMut<Ticket> for Slab<T> {
    fn index_mut(&mut self, ticket: Ticket) -> &mut T {
        self.node(ticket).value.as_mut().expect("a ticket is not used after its removal")
    }
}
