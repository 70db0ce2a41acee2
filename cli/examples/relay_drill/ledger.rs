//! Every event that was sent, by id, and what became of it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tidegate::Priority;

use crate::process::wait_until;

#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    entries: Vec<Entry>,
    /// By priority.
    missing: [usize; 3],
    duplicates: usize,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub priority: Priority,
    pub sent: Instant,
    /// When the consumer first finished with it.
    pub arrived: Option<Instant>,
}

impl Ledger {
    /// Returns the event's id.
    pub fn send(&self, priority: Priority) -> usize {
        let mut book = self.book();
        book.entries.push(Entry { priority, sent: Instant::now(), arrived: None });
        book.missing[priority as usize] += 1;
        book.entries.len() - 1
    }

    pub fn arrive(&self, id: usize) {
        let book = &mut *self.book();
        match book.entries.get_mut(id) {
            Some(Entry { priority, arrived: arrived @ None, .. }) => {
                *arrived = Some(Instant::now());
                book.missing[*priority as usize] -= 1;
            }
            _ => book.duplicates += 1,
        }
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.book().entries.clone()
    }

    pub fn sent(&self) -> usize {
        self.book().entries.len()
    }

    pub fn missing(&self, priority: Priority) -> usize {
        self.book().missing[priority as usize]
    }

    pub fn arrived(&self) -> usize {
        let book = self.book();
        book.entries.len() - book.missing.iter().sum::<usize>()
    }

    pub fn duplicates(&self) -> usize {
        self.book().duplicates
    }

    pub async fn all_arrive(&self, limit: Duration) -> anyhow::Result<()> {
        let waited = wait_until("every event to arrive", limit, async || self.arrived() == self.sent()).await;
        waited.map_err(|error| error.context(format!("{} of {} arrived", self.arrived(), self.sent())))
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
