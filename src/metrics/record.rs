//! Which series each engine has in each recorder, and what they have been told.
//!
//! It is kept for the whole process, and not in a publisher, so that two engines never share a series and two
//! publishers of one engine never count a request twice.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::ledger::{Counts, Ledger};
use super::series::Published;
use crate::engine::WeakEngine;

static RECORDS: Mutex<Vec<(Owner, Record)>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
struct Owner {
    /// Its address tells one recorder from another, and from the one that stands in until any is installed.
    recorder: usize,
    engine: WeakEngine,
    wanted_label: Option<String>,
}

#[derive(Default)]
pub(super) struct Record {
    pub label: Option<String>,
    pub published: Published,
    pub ledger: Ledger,
    pub by_priority: [Counts; 3],
    /// Every name that was ever given series. The facade cannot remove one, so none leaves.
    pub by_class: BTreeMap<String, Counts>,
}

/// Lends `publish` the engine's record in the calling thread's recorder. A label that another living engine has
/// there gets a number, from 2.
pub(super) fn with_record(engine: &WeakEngine, wanted: Option<&str>, publish: impl FnOnce(&mut Record)) {
    let recorder = metrics::with_recorder(|recorder| std::ptr::from_ref(recorder).addr());
    let owner = Owner { recorder, engine: engine.clone(), wanted_label: wanted.map(str::to_owned) };
    let mut records = RECORDS.lock().unwrap_or_else(PoisonError::into_inner);
    records.retain(|(owner, _)| owner.engine.upgrade().is_some());
    let index = records.iter().position(|(other, _)| *other == owner).unwrap_or_else(|| {
        let (mut label, mut number) = (owner.wanted_label.clone(), 1);
        while records.iter().any(|(other, record)| other.recorder == recorder && record.label == label) {
            number += 1;
            label = Some(wanted.map_or(number.to_string(), |name| format!("{name}-{number}")));
        }
        records.push((owner, Record { label, ..Record::default() }));
        records.len() - 1
    });
    publish(&mut records[index].1);
}
