//! The series of a group of classes: all of one priority, or one class alone.

use super::ledger::Counts;
use super::series::Scope;
use crate::{ClassSnapshot, Reason};

#[derive(Debug, Default)]
pub(super) struct Group {
    /// What happened since the last publication.
    news: Counts,
    pub classes: u32,
    rate: f64,
    in_flight: u64,
    max_in_flight: f64,
    waiters: u64,
    in_shadow: u32,
    overridden: u32,
    limited_alone: u32,
}

impl Group {
    pub fn with_news(news: Counts) -> Self {
        Self { news, ..Self::default() }
    }

    pub fn include(&mut self, class: &ClassSnapshot, news: Counts) {
        self.news = self.news.plus(news);
        self.classes += 1;
        self.rate += class.rate;
        self.in_flight += class.in_flight;
        self.max_in_flight += class.max_in_flight.map_or(f64::INFINITY, f64::from);
        self.waiters += class.waiters;
        self.in_shadow += u32::from(class.shadow);
        self.limited_alone += u32::from(class.limited_alone.is_some());
        self.overridden += u32::from(class.overridden);
    }

    /// Counters are written at zero too: `rate()` misses the first rise of a series that was absent.
    /// `totals` are the group's counts as published before, and gain the news.
    pub fn publish(&self, scope: &Scope<'_>, totals: &mut Counts) {
        *totals = totals.plus(self.news);
        let [admitted, would_reject, would_wait, waited, wait_micros, rest @ ..] = totals.0;
        scope.count("admitted_total", "Requests admitted.", admitted);
        scope.count("would_reject_total", "Requests admitted only because of shadow mode.", would_reject);
        scope.count("would_wait_total", "Requests that would have waited, but for shadow mode.", would_wait);
        scope.count("waited_total", "Waits that have ended, with a permit or without.", waited);
        // A gauge, because the facade counts in whole numbers, and most waits are far under a second.
        scope.set("waited_seconds", "The time that those waits took, added up.", wait_micros as f64 / 1e6);
        let [succeeded, overloaded, ignored, cancelled, rejected @ ..] = rest;
        let ends = [
            ("success", succeeded),
            ("overload", overloaded),
            ("ignored", ignored),
            ("cancelled", cancelled),
        ];
        for (outcome, count) in ends {
            scope.with("outcome", outcome).count("completed_total", "Permits that have ended.", count);
        }
        for (reason, count) in Reason::ALL.iter().zip(rejected) {
            scope.with("reason", reason.as_str()).count("rejected_total", "Requests refused.", count);
        }
        scope.set("rate_per_second", "The rate allowed, in tokens per second.", self.rate);
        scope.set("in_flight", "Permits that have not ended.", self.in_flight as f64);
        scope.set("max_in_flight", "The most work in flight that the user allows.", self.max_in_flight);
        scope.set("waiters", "Callers waiting for admission.", self.waiters as f64);
        scope.set("shadowed", "Classes in shadow mode.", self.in_shadow);
        scope.set("limited_alone", "Classes that the law limits apart from the others.", self.limited_alone);
        scope.set("overridden", "Classes whose rate is overridden.", self.overridden);
    }
}
