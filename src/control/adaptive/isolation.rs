//! A class whose requests stay in flight far longer than the others' is set apart, with a pool and a window of its
//! own: long polls, calls to a dependency that hangs, slow jobs, or a fight over one lock.

use super::members::Member;
use super::pool::Pool;
use super::slow::{Others, SlowWindow};
use super::tally::{Tally, ratio};

/// A class is slow when its requests take this many of the others' baselines longer than theirs do, and this many
/// times as long. It comes back at half of both.
const CONTRAST: (f64, f64) = (10.0, 3.0);

/// It must also have this many in flight, or half of all in a flood. Else it would be in nobody's way.
const LEAST_IN_FLIGHT: f64 = 3.0;

/// When all turn slow at once, one may seem to be the first. So the others must end this many requests meanwhile.
const WITNESSES: f64 = 3.6;

#[derive(Debug, Default)]
pub(super) struct Isolation {
    /// A moving sum of the common pool's classes, those that sleep included.
    pub(super) others: Tally,
    /// By priority, when one of them last had a request, and was last refused in a flood.
    asked_at: [Option<f64>; 3],
    refused_at: [Option<f64>; 3],
}

/// A class beside the others.
#[derive(Clone, Copy, Default)]
struct Contrast {
    is_slow: bool,
    /// Whether its requests are known to take long.
    is_costly: bool,
    /// Whether they take about as long as the others' do now.
    is_alike: bool,
    /// Whether it has turned slow, in a queue that they do not meet.
    queues_alone: bool,
}

/// `pace` is the baseline of the `others`' pool. `None` if there are none to go by.
fn compare(member: &Member<'_>, others: &Tally, pace: f64, cost: f64, now: f64) -> Option<Contrast> {
    let (memory, typical) = (&member.memory, member.memory.costs.typical);
    let pace = if pace > 0.0 { pace.min(1.5 * others.pace()) } else { others.pace() };
    let share = if memory.apart.is_some() { 0.5 } else { 1.0 };
    // The mean by time, or one class of cache hits would make all the rest look slow.
    let baseline = pace * ratio(others.demand_by_cost, others.demand);
    let slowdown = ratio(others.area, pace * others.work).max(1.0);
    let (latency, stay) = (baseline * slowdown, memory.recent.stay().min(now - memory.quick_at).max(typical));
    // Requests that hang say more than the quick ones beside them.
    let longest = if memory.recent.lost > 0.5 { stay.max(memory.recent.stay()) } else { stay };
    (others.served > 1.5 && baseline > 0.0).then_some(Contrast {
        is_slow: stay > (latency + share * CONTRAST.0 * baseline).max(share * CONTRAST.1 * latency),
        queues_alone: longest > share * (5.0 * cost * pace).max(4.0 * others.stay()),
        is_costly: cost * pace > CONTRAST.0 * baseline || typical > CONTRAST.0 * latency,
        is_alike: typical * others.served < 1.5 * others.took && stay < CONTRAST.1 * latency,
    })
}

impl Isolation {
    /// Sets slow classes apart, and gives each its limit. `ticks` are the common pool's, by priority.
    pub(super) fn step(&mut self, members: &mut [Member<'_>], common: &Pool, ticks: &[Tally; 3], now: f64) {
        let (pace, is_squeezed) = (common.baseline.pace, common.squeeze(0.0) > 3.0);
        // A class of which nothing ends is no gauge.
        let is_gauge = |recent: &Tally| recent.served > 0.5 || recent.in_flight() < LEAST_IN_FLIGHT;
        let (mut others, mut tick) = (self.others, Tally::default());
        for member in members.iter().filter(|member| member.memory.apart.is_none()) {
            others.add(&member.memory.recent, -f64::from(!is_gauge(&member.memory.recent)));
            tick.add(&member.tick, 1.0);
        }
        for (rank, tick) in ticks.iter().enumerate() {
            self.asked_at[rank] = (tick.asked > 0.0).then_some(now).or(self.asked_at[rank]);
            let at = (tick.refused > 0.0 && common.is_shedding).then_some(now).or(self.refused_at[rank]);
            self.refused_at[rank] = at.filter(|at| now - at < 1.5 * common.latency());
        }
        let is_asked = self.asked_at.map(|at| at.is_some_and(|at| now - at < 1.8 + 4.0 * common.latency()));
        let half = if common.is_shedding { tick.moving / 2.0 } else { LEAST_IN_FLIGHT };
        let least = half.clamp(1.0, LEAST_IN_FLIGHT).max(0.12 * tick.moving);
        for member in members {
            let (moving, recent, rank) = (member.tick.moving, member.memory.recent, member.rank);
            let (is_apart, mut rest) = (member.memory.apart.is_some(), others);
            let cost = member.memory.costs.cost(common.meter.cost);
            rest.add(&recent, -f64::from(!is_apart && is_gauge(&recent)));
            let is_like = member.tick.took * rest.served < CONTRAST.1 * rest.took * member.tick.served;
            let is_quick = moving == 0.0 || is_like && !is_squeezed;
            member.memory.quick_at = if is_quick { now } else { member.memory.quick_at };
            if !is_apart && moving < least {
                continue;
            }
            let (contrast, memory) = (compare(member, &rest, pace, cost, now), &mut *member.memory);
            // The user has bounded a class that meets its `max_in_flight`, so its wait is no reason to hold the others.
            let is_capped = contrast.is_some() && member.class.traffic.capped > 0.0;
            let (it, waiters) = (contrast.unwrap_or_default(), member.class.waiters);
            // Such a flood would keep less important work out.
            let is_slow = it.is_slow || it.queues_alone && is_asked[rank + 1..].contains(&true) || is_capped;
            if let Some((_, window)) = memory.apart.as_deref() {
                // In a squeeze the others are slow too, until it has drained.
                let is_unclear = contrast.is_none() && moving > 0.0 || moving > 1.0 && is_squeezed;
                let stays = is_slow || (is_unclear || window.is_curbed()) && !it.is_alike;
                memory.evidence = if stays { 0.0 } else { memory.evidence + ticks[0].length };
                if memory.evidence > 2.0 * recent.stay() + CONTRAST.0 * common.least_latency() {
                    (memory.apart, memory.evidence, memory.is_yielding) = Default::default();
                    self.others.add(&recent, 1.0);
                }
            } else {
                memory.evidence = f64::from(is_slow || contrast.is_none())
                    * (memory.evidence + tick.served - member.tick.served);
                let is_new = memory.costs.slowest == 0.0 && (!common.is_young() || waiters > 2.0 * moving);
                if is_slow && (memory.evidence >= WITNESSES || is_new || it.is_costly || is_capped) {
                    let rate = ratio(recent.demand, recent.length).min(common.limit.capacity);
                    let own = (memory.costs.is_known() && pace > 0.0).then(|| Pool::known(pace, rate, cost));
                    memory.apart = Some(Box::new((own.unwrap_or_default(), SlowWindow::new(moving))));
                    (memory.evidence, others) = (0.0, rest);
                    self.others.add(&recent, -1.0);
                }
            }
            let Some((pool, window)) = memory.apart.as_deref_mut() else { continue };
            // It yields to work that is as important, and to any if more places gain it nothing.
            let yields = is_asked[..=rank].contains(&true);
            let wants = waiters + member.class.traffic.held > 0.0;
            let waiters = ticks[..=rank].iter().map(|tick| tick.waiters).sum();
            let is_behind = self.refused_at[..=rank].iter().any(Option::is_some);
            // A small resource has long queues by chance, and a delay of 3 ms is not worth a refusal.
            let by_chance = 1.4 + 2.5 / (1.0 + common.busy()).sqrt();
            let is_queued = common.squeeze(waiters) > by_chance.max(ratio(0.003, common.least_latency()));
            let (is_slow, busy, served) = (is_squeezed, common.busy(), tick.served);
            let is_squeezed = yields && (is_behind || is_queued || common.is_losing);
            let latencies = ticks[0].length / recent.stay().max(0.029);
            let places = window.step(moving, wants, latencies, Others { is_squeezed, is_slow, busy, served });
            let by_window = places.max(0.7 * common.calm_places() * f64::from(!window.is_curbed()));
            // Long polls look like a flood until the first of them have ended.
            let is_sure = !pool.is_young() || pool.is_losing || memory.costs.is_known();
            let is_bound = pool.is_shedding && is_sure || (is_slow || contrast.is_none()) && !pool.is_cold();
            let by_pool = if is_bound { pool.places_alone() } else { f64::INFINITY };
            memory.is_yielding = yields && by_window < by_pool;
            let places = if memory.is_yielding { by_window } else { by_pool };
            member.decision.alone = Some((places + member.class.aside) as u32);
        }
    }
}
