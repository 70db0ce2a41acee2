//! The series of a group of classes: all of one priority, or one class alone.

use super::ledger::Counts;
use super::series::{Increase, Scope};
use crate::{ClassSnapshot, Reason};

#[derive(Debug, Default)]
pub(super) struct Group {
    /// What happened since the last publication.
    news: Counts,
    pub classes: usize,
    rate: f64,
    in_flight: u64,
    /// The sum of the limits, and how many classes have one.
    max_in_flight: (u64, usize),
    waiters: u64,
    in_shadow: usize,
    overridden: usize,
    limited_alone: usize,
}

impl Group {
    pub fn with_news(news: Counts) -> Self {
        Self { news, ..Self::default() }
    }

    pub fn include(&mut self, class: &ClassSnapshot, news: Counts) {
        self.news = self.news.plus(news);
        self.classes += 1;
        // A finite stand-in for "no limit" would flatten every other line of a graph.
        self.rate += class.rate;
        self.in_flight += class.in_flight;
        if let Some(limit) = class.max_in_flight {
            self.max_in_flight = (self.max_in_flight.0 + u64::from(limit), self.max_in_flight.1 + 1);
        }
        self.waiters += class.waiters;
        self.in_shadow += usize::from(class.shadow);
        self.limited_alone += usize::from(class.limited_alone.is_some());
        self.overridden += usize::from(class.overridden);
    }

    /// Counters are written at zero too: `rate()` misses the first rise of a series that was absent.
    /// `totals` are the group's counts as published before, and gain the news.
    pub fn publish(&self, scope: &Scope, totals: &mut Counts) {
        *totals = totals.plus(self.news);
        let mut totals = totals.0.into_iter();
        let increases = self.news.0.map(|news| Increase { news, total: totals.next().unwrap_or(news) });
        let [admitted, would_reject, succeeded, overloaded, ignored, cancelled, rejected @ ..] = increases;
        scope.add("admitted_total", "Requests admitted.", admitted);
        scope.add("would_reject_total", "Requests admitted only because of shadow mode.", would_reject);
        let outcomes = [
            ("success", succeeded),
            ("overload", overloaded),
            ("ignored", ignored),
            ("cancelled", cancelled),
        ];
        for (outcome, count) in outcomes {
            scope.with("outcome", outcome).add("completed_total", "Permits that have ended.", count);
        }
        for (reason, count) in Reason::ALL.iter().zip(rejected) {
            scope.with("reason", reason.as_str()).add("rejected_total", "Requests rejected.", count);
        }
        scope.set("rate_per_second", "The rate allowed, in tokens per second.", self.rate);
        scope.set("in_flight", "Permits that have not ended.", self.in_flight as f64);
        let (sum, limited) = self.max_in_flight;
        let most = if limited < self.classes { f64::INFINITY } else { sum as f64 };
        scope.set("max_in_flight", "The most work in flight that the user allows.", most);
        scope.set("waiters", "Callers waiting for admission.", self.waiters as f64);
        scope.set("shadowed", "Classes in shadow mode.", self.in_shadow as f64);
        scope.set(
            "limited_alone",
            "Classes that the law limits apart from the others.",
            self.limited_alone as f64,
        );
        scope.set("overridden", "Classes whose rate is overridden.", self.overridden as f64);
    }
}
