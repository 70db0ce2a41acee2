//! Finds the event types: the subjects that the config names, and those in the log that match a pattern.
//! Each look also shows whether the stream's settings have changed.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;

use super::source::Source;
use crate::relay::routes::{MAX_EVENT_TYPES, Routes};
use crate::relay::tally::Tallies;

/// How often the stream's counters are read: about how long the first event of a new type waits.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The number of subjects hides a new one when an old one expired with it, so list them anyway.
const RELIST_INTERVAL: Duration = Duration::from_secs(5);
/// Listing walks the whole stream on older servers. It may take one part in this many of their time.
const LISTING_REST_FACTOR: u32 = 10;
/// Subjects without a route are named in the log, but only so many.
const MAX_UNROUTED_WARNINGS: usize = 20;

pub struct Discovery<'a> {
    source: &'a Source,
    tallies: &'a Tallies,
    routes: &'a Routes,
    wildcards: Vec<String>,
    known: HashSet<String>,
    unrouted: HashSet<String>,
    is_full: bool,
    /// What is wrong with the stream's settings, if they were changed for the worse.
    fault: Option<String>,
    last_listing: Option<Listing>,
}

struct Listing {
    at: Instant,
    took: Duration,
    subjects: u64,
    last_sequence: u64,
}

impl<'a> Discovery<'a> {
    pub fn new(source: &'a Source, routes: &'a Routes, tallies: &'a Tallies) -> Self {
        let wildcards = routes.patterns().filter(|it| !it.is_literal()).map(ToString::to_string).collect();
        let (known, unrouted, is_full, fault, last_listing) = Default::default();
        Self { source, routes, tallies, wildcards, known, unrouted, is_full, fault, last_listing }
    }

    pub fn named(&mut self) -> Vec<String> {
        let literals = self.routes.patterns().filter(|pattern| pattern.is_literal());
        self.keep_new(literals.map(ToString::to_string).collect())
    }

    /// Looks at the log once, and returns the types that are new, the most important first.
    pub async fn look(&mut self) -> anyhow::Result<Vec<String>> {
        if let Some(last) = &self.last_listing {
            let pause = if self.wildcards.is_empty() { RELIST_INTERVAL } else { POLL_INTERVAL };
            sleep(pause.max((last.took * LISTING_REST_FACTOR).saturating_sub(last.at.elapsed()))).await;
        }
        let info = self.source.stream_info(&json!({})).await?;
        let fault = self.source.vet(&info.config, self.routes).err().map(|error| error.to_string());
        if let Some(cause) = fault.as_ref().filter(|_| fault != self.fault) {
            tracing::error!("{cause}");
        }
        self.tallies.stream_refused.set(u8::from(fault.is_some()));
        self.fault = fault;
        let (subjects, last_sequence) = (info.state.num_subjects, info.state.last_seq);
        if let Some(last) = &self.last_listing
            && subjects == last.subjects
            && (last_sequence == last.last_sequence || last.at.elapsed() < RELIST_INTERVAL)
        {
            return Ok(Vec::new());
        }
        let started = Instant::now();
        // A stream with more subjects than that holds ids in some, and is listed only where it must be.
        let filters = if subjects <= MAX_EVENT_TYPES as u64 { &[">".into()] } else { &self.wildcards[..] };
        let mut found = BTreeSet::new();
        for filter in filters {
            found.append(&mut self.list(filter).await?);
        }
        let took = started.elapsed().min(RELIST_INTERVAL);
        self.last_listing = Some(Listing { at: Instant::now(), took, subjects, last_sequence });
        let is_routed =
            |subject: &&String| self.known.contains(*subject) || self.routes.find(subject).is_some();
        let routed = found.iter().filter(is_routed).count() as u64;
        self.tallies.unrouted_subjects.set(subjects.saturating_sub(routed) as f64);
        Ok(self.keep_new(found))
    }

    /// A subject that comes meanwhile shifts the pages, so they may overlap. The next look finds it.
    async fn list(&self, filter: &str) -> anyhow::Result<BTreeSet<String>> {
        let (mut found, mut offset) = (BTreeSet::new(), 0);
        loop {
            let page =
                self.source.stream_info(&json!({ "subjects_filter": filter, "offset": offset })).await?;
            let subjects = page.state.subjects.unwrap_or_default();
            let is_last = subjects.is_empty() || offset + subjects.len() >= page.total;
            offset += subjects.len();
            found.extend(subjects.into_keys());
            if is_last {
                return Ok(found);
            }
        }
    }

    fn keep_new(&mut self, subjects: BTreeSet<String>) -> Vec<String> {
        let mut routed = Vec::new();
        for subject in subjects.into_iter().filter(|subject| !self.known.contains(subject)) {
            if let Some(route) = self.routes.find(&subject) {
                routed.push((route.priority, subject));
            } else if self.unrouted.len() < MAX_UNROUTED_WARNINGS && self.unrouted.insert(subject.clone()) {
                tracing::warn!("no route matches {subject:?}: its events stay in the log");
            }
        }
        routed.sort();
        let room = MAX_EVENT_TYPES - self.known.len();
        if let Some((priority, first_left_out)) = routed.get(room)
            && !std::mem::replace(&mut self.is_full, true)
        {
            self.tallies.of(*priority).stuck_types.increment(1);
            tracing::error!(
                "more than {MAX_EVENT_TYPES} event types: {first_left_out:?} and all further ones stay in the log"
            );
        }
        let new: Vec<String> = routed.into_iter().take(room).map(|(_, subject)| subject).collect();
        self.known.extend(new.iter().cloned());
        new
    }
}
