//! Whose trouble is it? A class that piles up or fails is a suspect, and the other classes are its witnesses.
//! If they are served as usual meanwhile, they share no bottleneck with it, and it gets one of its own.

use super::bottleneck::Bottleneck;
use super::class::{Member, Memory, NOTICEABLE};
use super::meter::{HEALTHY_SLOWDOWN, Meter, ROUND_REQUESTS, SLACK, SOME_QUEUE};
use super::tally::Tally;
use super::units::{InFlight, Seconds, ratio};

/// A class piles up when it has this many times its work in flight: more than any queue that the law allows.
const PILE: f64 = 4.0;

/// A shared queue or overflow treats all alike. A suspect has to fare this many times worse than the witnesses.
const CONTRAST: f64 = 8.0;

/// While the others stay well, a class stays alone for this long at least, so that it does not come and go.
const SHORTEST_STAY: Seconds = Seconds(2.0);

/// A class with a bottleneck of its own.
#[derive(Debug)]
pub(super) struct Alone {
    pub(super) bottleneck: Bottleneck,
    baseline_before: Seconds,
    since: Seconds,
}

/// What the suspects and the witnesses have done since the suspects were named. Earlier ticks are left out, as
/// they are what the suspects were picked by.
#[derive(Debug, Default)]
pub(super) struct Inquiry {
    is_open: bool,
    /// Whether the others are succeeding while the suspects fail.
    is_one_sided: bool,
    suspects: Tally,
    witnesses: Tally,
}

impl Inquiry {
    /// Returns whether it has set classes apart.
    pub(super) fn step(&mut self, now: Seconds, shared: &Bottleneck, members: &mut [Member<'_>]) -> bool {
        let meter = &shared.meter;
        if self.is_open {
            self.suspects.extend(&meter.suspects);
            self.witnesses.extend(&meter.tick.without(&meter.suspects));
            match self.verdict(shared) {
                Some(true) => {
                    members
                        .iter_mut()
                        .filter(|member| member.memory.suspect)
                        .for_each(|member| set_apart(member.memory, now, meter));
                    *self = Self::default();
                    return true;
                }
                Some(false) => *self = Self::default(),
                None => {}
            }
        }
        let (slack, errors, tolerated) = (meter.slack(), meter.demand_memory(), shared.errors.tolerated());
        let mut is_any_in_trouble = false;
        let (mut failed, mut others_succeeded) = ([0.0; 2], 0.0);
        for member in members {
            let memory = &mut *member.memory;
            let piles_up =
                InFlight(member.class.in_flight) > memory.succeeded * memory.baseline * PILE + slack;
            let fails = memory.failed > (memory.failed + memory.succeeded) * tolerated;
            let is_in_trouble = piles_up
                || !self.is_open && fails && (memory.failed * errors.max(SHORTEST_STAY * 0.25)).0 > 2.0;
            if is_in_trouble && !memory.suspect {
                // It was a witness, and what it said no longer holds.
                (self.suspects, self.witnesses) = Default::default();
            }
            memory.suspect = is_in_trouble || self.is_open && memory.suspect;
            failed[usize::from(memory.suspect)] += memory.failed.0;
            others_succeeded += if memory.suspect { 0.0 } else { memory.succeeded.0 };
            is_any_in_trouble |= memory.suspect && (piles_up || memory.failed.0 > 0.0);
        }
        let is_one_sided = others_succeeded > failed[1] / ROUND_REQUESTS
            && failed[0] < others_succeeded.min(failed[1]) / ROUND_REQUESTS;
        *self =
            if is_any_in_trouble { Self { is_open: true, is_one_sided, ..*self } } else { Self::default() };
        false
    }

    pub(super) fn only_suspects_fail(&self) -> bool {
        self.is_one_sided && self.suspects.length < SHORTEST_STAY
    }

    /// Whether the trouble is the suspects' own, once that can be told.
    fn verdict(&self, shared: &Bottleneck) -> Option<bool> {
        let (meter, suspects, witnesses) = (&shared.meter, &self.suspects, &self.witnesses);
        // A shared queue reaches the witnesses late if their work is uneven, or while a flood is still filling it.
        let for_tail = meter.baseline() * (1.0 + meter.variance).min(CONTRAST);
        let usual = witnesses.mean_latency().max(for_tail).max(NOTICEABLE * 2.0);
        let usual = if shared.has_demand_risen() { usual * PILE } else { usual };
        if witnesses.ended < ROUND_REQUESTS || witnesses.length < usual * PILE {
            return (witnesses.length > meter.patience() * ROUND_REQUESTS).then_some(false);
        }
        let lost = |tally: &Tally| ratio(tally.failed + tally.timed_out, tally.ended);
        let wait = |tally: &Tally, time: Seconds| {
            Seconds(ratio((time - tally.work * meter.scale()).0, tally.ended.max(1.0)))
        };
        let witnesses_wait = wait(witnesses, witnesses.mean_latency() * witnesses.succeeded);
        let in_flight = meter.in_flight() + meter.parked.count - meter.suspects.mean_in_flight();
        let room = meter.busy(witnesses.work_rate()) * HEALTHY_SLOWDOWN
            + witnesses.throughput() * NOTICEABLE
            + SLACK * 0.5;
        let is_quick = meter.slowdown(witnesses) < SOME_QUEUE.powi(2) || witnesses_wait < NOTICEABLE;
        let in_flight = in_flight.max(witnesses.mean_in_flight() - meter.parked.count);
        let are_cache_hits = meter.slowdown(witnesses) < 0.4;
        if !is_quick || are_cache_hits || in_flight > room || witnesses.lost_over(shared.errors.usual) {
            return Some(false);
        }
        // A queue that serves the newest first strands a few of every class, and small witnesses may have none.
        let stranded_if_shared =
            suspects.mean_in_flight() * ratio(witnesses.admitted, suspects.admitted + suspects.refused);
        let piles_up = (suspects.succeeded == 0.0 || stranded_if_shared > room * 2.0)
            && suspects.mean_in_flight() > meter.busy(suspects.work_rate()) * PILE + meter.slack()
            && wait(suspects, suspects.in_flight) > witnesses_wait.max(NOTICEABLE) * CONTRAST;
        // If errors fell on all alike, the witnesses would have had several.
        let due =
            ratio(suspects.failed + witnesses.failed, suspects.ended + witnesses.ended) * witnesses.ended;
        let fails = due > SLACK.0
            && suspects.failed > CONTRAST
            && lost(suspects) > shared.errors.tolerated().max(CONTRAST * lost(witnesses));
        let has_lasted = witnesses.ended > ROUND_REQUESTS * CONTRAST && witnesses.length > SHORTEST_STAY;
        (piles_up || fails || has_lasted).then_some(piles_up || fails)
    }

    /// The work in flight of suspects that have stopped. The limits leave room above it, or there would be no witnesses.
    pub(super) fn hung(&self, meter: &Meter) -> Option<InFlight> {
        // At a start everything piles up until the first requests end.
        let is_hung = meter.round.succeeded + meter.recent.succeeded > 0.0
            && meter.crowding(&self.suspects) > PILE * PILE
            && self.suspects.length > meter.baseline() * PILE;
        is_hung.then(|| meter.suspects.mean_in_flight())
    }
}

fn set_apart(memory: &mut Memory, now: Seconds, shared: &Meter) {
    let mut bottleneck = if memory.samples > 0.0 {
        Bottleneck::healthy(shared.for_class(memory.cost), memory.work_at(memory.asked))
    } else {
        Bottleneck::cold()
    };
    bottleneck.rates.release();
    memory.suspect = false;
    memory.alone = Some(Box::new(Alone { bottleneck, baseline_before: memory.baseline, since: now }));
}

impl Alone {
    /// Whether the class is as it was before, or has turned out to share a queue with the others after all.
    pub(super) fn should_rejoin(&self, now: Seconds, shared: &Bottleneck, member: &Member<'_>) -> bool {
        let (own, memory) = (&self.bottleneck, &member.memory);
        let usual_in_flight =
            memory.succeeded * self.baseline_before * HEALTHY_SLOWDOWN + shared.meter.slack() * 0.5;
        let is_piled = InFlight(member.class.in_flight) > usual_in_flight;
        if now - self.since <= SHORTEST_STAY {
            // A pool serves the others as usual until the pile has taken its last connection.
            return is_piled && shared.is_shedding() && !shared.has_demand_risen();
        }
        let has_recovered = !own.is_shedding()
            && !own.is_throttled()
            && !is_piled
            && memory.failed <= memory.succeeded * shared.errors.tolerated();
        let is_slowed = |bottleneck: &Bottleneck| {
            let meter = &bottleneck.meter;
            bottleneck.is_shedding() && meter.round.samples > 0.0 && meter.crowding(&meter.round) > SOME_QUEUE
        };
        has_recovered || is_slowed(own) && is_slowed(shared)
    }
}
