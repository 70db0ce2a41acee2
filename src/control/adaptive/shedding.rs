//! While demand is over capacity, the limits hold a short queue: long enough to keep the resource busy.

use super::drain::{DEPTH, DOUBTFUL, DrainProbes};
use super::meter::{HEALTHY_SLOWDOWN, Meter, ROUND_REQUESTS, SIGNIFICANT, SLACK, SOME_QUEUE};
use super::response::{Finding, ResponseTest};
use super::units::{InFlight, Seconds, WorkRate, gain};

/// The knee is this many times the capacity, and as much more for each standard deviation of a latency over
/// its mean: uneven work needs a longer queue, and has a tail that hides it.
const QUEUE: f64 = 0.15;

/// This much throughput may queue too, which covers the time that a thread takes to wake.
const WAKE_UP: Seconds = Seconds(0.001);

/// By priority, a backlogged class's limit: a multiple of the knee, and a multiple of the root of the capacity
/// for the chance in arrivals. The steps let a priority take the place of the one below.
const BACKLOGGED: [(f64, f64); 3] = [(1.4, 5.0), (1.15, 3.0), (1.0, 1.0)];

/// By priority, an app-limited class's limit: a multiple of the knee, and requests on top. Its demand fits, so
/// this only has to stop a sudden flood until that shows in the demand.
const APP_LIMITED: [(f64, f64); 3] = [(3.0, 8.0), (2.0, 4.0), (1.25, 1.0)];

/// Lost requests shrink the limits to this share at most, and a round without any gives this much back.
const LEAST_MARGIN: f64 = 0.4;
const MARGIN_RECOVERY: f64 = 0.01;

/// Shedding ends when demand has fitted for this many times as long as it is averaged over.
const QUIET_MEMORIES: f64 = 4.0;

/// Multiples of this, less their whole part, are spread as evenly as can be.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outlook {
    Overloaded,
    /// Demand fits. The resource can do this much.
    Over(WorkRate),
    /// Load was never the cause: this much in flight was no queue.
    Harmless(InFlight),
}

#[derive(Debug)]
pub(super) struct Shedding {
    pub(super) capacity: WorkRate,
    /// What it was before a fall, which it may grow back to quickly.
    former_capacity: WorkRate,
    /// What is left of the limits after losses.
    margin: f64,
    pub(super) test: ResponseTest,
    probes: DrainProbes,
    quiet: Seconds,
    /// The successes since a round in which everything failed, until they are enough.
    since_blackout: Option<f64>,
    /// The time since the start or the last probe.
    waited: Seconds,
    /// A limit's fraction is the share of ticks in which it is one higher.
    dither: f64,
}

impl Shedding {
    /// `peak` is the most work that the resource did while it was healthy.
    pub(super) fn new(meter: &Meter, peak: WorkRate) -> Self {
        let (round, test) =
            (&meter.round, ResponseTest::new(meter, meter.demand_through(2) > peak * SOME_QUEUE));
        let at_most = meter.rate_for(round.mean_in_flight()) * meter.slowdown(round).recip();
        let capacity = if round.succeeded > 0.0 { meter.recent.work_rate().min(at_most) } else { peak };
        let probes = DrainProbes::new(peak);
        Self {
            capacity,
            former_capacity: peak,
            margin: 1.0,
            test,
            probes,
            quiet: Seconds::ZERO,
            waited: Seconds::ZERO,
            since_blackout: None,
            dither: 0.0,
        }
    }

    pub(super) fn is_probing(&self) -> bool {
        self.probes.is_running()
    }

    pub(super) fn step(&mut self, meter: &mut Meter, time_of_day: Seconds, usual_errors: f64) -> Outlook {
        self.dither = (self.dither + GOLDEN_RATIO).fract();
        if self.is_blackout_over(meter) {
            return Outlook::Over(self.former_capacity);
        }
        if self.is_probing() {
            let scale = meter.scale();
            self.probes.measure(meter, time_of_day);
            self.test.interrupt();
            self.waited = Seconds::ZERO;
            if meter.scale() > scale * HEALTHY_SLOWDOWN {
                self.former_capacity = meter.demand_through(2);
            }
            return Outlook::Overloaded;
        }
        if meter.round_ended {
            let (before, is_losing) =
                (self.test.in_flight_before(), meter.round.lost_over(usual_errors + SOME_QUEUE - 1.0));
            let most = self.tight(meter, 0).max(self.test.floor * SIGNIFICANT);
            let first = (0..3).find(|&priority| meter.demand[priority] > WorkRate::ZERO);
            let limit =
                first.filter(|&first| meter.refused[first] > 0.0).map(|first| self.limits(meter, first).0);
            if let Finding::NotLoad(slowdown) = self.test.step(meter, is_losing, limit, most) {
                return self.accept_slowdown(meter, slowdown, before);
            }
            if is_losing {
                // Whatever a test has taken for a slower resource may have been other replicas' queue.
                meter.rebase((-meter.raised).exp());
            }
            self.follow_capacity(meter, usual_errors);
        }
        // A probe would only delay the test that is halving the work in flight.
        let is_testing = meter.slowdown(&meter.recent) > HEALTHY_SLOWDOWN * SOME_QUEUE
            && (self.test.is_measuring() || self.test.in_flight_before() > SLACK * 2.0)
            && self.waited < meter.patience() * QUIET_MEMORIES;
        self.waited += meter.tick.length;
        let is_regrowing =
            self.capacity < self.former_capacity * DEPTH && meter.slowdown(&meter.round) < 1.0 + QUEUE;
        if !is_testing && !is_regrowing && self.quiet <= meter.demand_memory() {
            self.probes.wait(meter, time_of_day, self.capacity);
        }
        self.watch_demand(meter)
    }

    /// What was measured while nothing succeeded is worth nothing, and the resource may come back changed.
    fn is_blackout_over(&mut self, meter: &Meter) -> bool {
        let (tick, round) = (&meter.tick, &meter.round);
        if meter.round_ended && round.succeeded == 0.0 && round.lost_over(0.5) {
            self.since_blackout = Some(0.0);
        }
        let Some(successes) = &mut self.since_blackout else { return false };
        // A backlog that is still draining makes the first answers slow.
        let is_prompt =
            meter.in_flight() < SLACK.max(meter.busy(self.former_capacity)) && tick.timed_out == 0.0;
        *successes = if is_prompt { *successes + tick.succeeded } else { 0.0 };
        *successes >= SLACK.0
    }

    fn accept_slowdown(&mut self, meter: &mut Meter, slowdown: f64, in_flight: InFlight) -> Outlook {
        meter.rebase(slowdown);
        meter.uncertainty = meter.uncertainty.max(DOUBTFUL);
        self.capacity = meter.round.work_rate().max(meter.rate_for(in_flight) * DEPTH);
        self.former_capacity = meter.demand_through(2);
        self.probes = DrainProbes::default();
        let was_never_load = !self.test.has_followed && slowdown > SOME_QUEUE.powi(2);
        if was_never_load { Outlook::Harmless(in_flight) } else { Outlook::Overloaded }
    }

    /// By Little's law, the work in flight over the slowdown is what the resource works on.
    fn follow_capacity(&mut self, meter: &Meter, usual_errors: f64) {
        let round = &meter.round;
        let lost = (round.failed + round.timed_out - 0.5) / round.ended.max(1.0) - usual_errors;
        // Errors that come with no more than the intended queue are not its doing.
        self.margin = match meter.slowdown(round).max(meter.crowding(round)) {
            slowdown if lost > 0.0 && slowdown > SOME_QUEUE.powi(3) => self.margin * (1.0 - 2.0 * lost),
            slowdown if slowdown > 1.0 + QUEUE => self.margin + MARGIN_RECOVERY,
            _ => self.margin + QUEUE,
        };
        self.margin = self.margin.clamp(LEAST_MARGIN, 1.0);
        if round.succeeded + round.timed_out == 0.0 {
            // With nothing in flight nothing can be measured, so the limits must let something in.
            let least = InFlight(f64::from(round.mean_in_flight() < InFlight(1.0)));
            self.capacity = self.capacity.max(meter.rate_for(least));
            return;
        }
        let slowdown =
            meter.slowdown(round).max(meter.crowding(round).min(meter.crowding(&meter.recent))).max(1.0);
        // Bursts meet the limit although the mean in flight is far below it.
        let met = (0..3)
            .rev()
            .find(|&priority| meter.refused[priority] > 0.0)
            .map(|priority| self.tight(meter, priority));
        let in_flight = round.mean_in_flight().max(met.unwrap_or_default());
        let seen = (meter.rate_for(in_flight) * slowdown.recip()).max(meter.proven(round));

        let error = meter.error(round);
        let is_far = slowdown > HEALTHY_SLOWDOWN * (1.0 + 2.0 * error) || lost > QUEUE;
        let weight = gain(round.samples, meter.enough() * meter.variance.clamp(0.5, 1.0)).max(if is_far {
            0.5
        } else {
            0.1
        });

        let has_queue = slowdown > 1.0 + QUEUE;
        if lost <= 0.0 && slowdown < 1.0 + QUEUE.max(error) && self.capacity < self.former_capacity * DEPTH {
            let after_losses =
                if self.margin < DEPTH { self.former_capacity * (DEPTH / 2.0) } else { WorkRate::ZERO };
            self.capacity = seen.max(self.capacity * SOME_QUEUE.powi(2)).max(after_losses);
        } else if has_queue || seen > self.capacity {
            self.capacity.follow(seen, weight);
        }
        if has_queue && slowdown < HEALTHY_SLOWDOWN {
            self.former_capacity.follow(self.capacity, MARGIN_RECOVERY * 2.0);
        }
    }

    fn watch_demand(&mut self, meter: &Meter) -> Outlook {
        let (tick, capacity) = (&meter.tick, meter.busy(self.capacity));
        let fits = meter.demand_through(2) < self.capacity.max(meter.served) * 0.95
            && meter.in_flight() < capacity * SOME_QUEUE.powi(2) + meter.slack();
        let is_unused = tick.refused == 0.0 && meter.in_flight() < capacity + InFlight(1.0);
        let is_needless = meter.refused_share.iter().all(|&share| share < QUEUE)
            && meter.slowdown(&meter.recent).max(meter.crowding(&meter.recent)) < 1.0 + QUEUE;
        self.quiet = if fits || is_unused || is_needless {
            self.quiet + tick.length
        } else {
            self.quiet - tick.length
        };
        self.quiet = self.quiet.max(Seconds::ZERO);
        let has_lasted = self.quiet > meter.demand_memory() * QUIET_MEMORIES && self.margin > DEPTH;
        if has_lasted { Outlook::Over(self.capacity) } else { Outlook::Overloaded }
    }

    /// The work that is shared out among the priorities. A probe takes nothing from critical work that fits.
    pub(super) fn available(&self, meter: &Meter) -> WorkRate {
        let reduced = (self.capacity * DEPTH).max(meter.demand[0].min(self.capacity));
        if self.is_probing() { reduced } else { self.capacity }
    }

    fn knee(&self, meter: &Meter) -> InFlight {
        let queue = 1.0 + QUEUE * (1.0 + meter.variance.sqrt().min(3.0));
        let times = (queue * meter.tolerance() / HEALTHY_SLOWDOWN).max(1.0 + QUEUE / 2.0);
        meter.busy(self.capacity) * times + meter.requests(self.capacity) * WAKE_UP
    }

    /// How many times over this priority and the more important ones ask for the capacity, and 1 if they fit.
    fn overload(&self, meter: &Meter, priority: usize) -> f64 {
        (meter.demand_through(priority) / self.capacity).max(1.0)
    }

    /// The limit of a backlogged class. The harder it presses, the less room it needs for chance.
    fn tight(&self, meter: &Meter, priority: usize) -> InFlight {
        let ((times, roots), capacity) = (BACKLOGGED[priority], meter.busy(self.capacity));
        let chance = InFlight(
            0.5 + roots * capacity.0.sqrt().clamp(1.0, 2.0) / self.overload(meter, priority).powi(2),
        );
        let usual = ((self.knee(meter) * times + chance) * self.margin).max(InFlight(1.0));
        let is_drained = self.is_probing() && (priority > 0 || self.overload(meter, 0) > SOME_QUEUE.powi(2));
        let limit = if is_drained { (capacity * DEPTH).max(InFlight(0.5)) } else { usual };
        // It gives way altogether as the more important priorities come to want everything.
        limit * priority.checked_sub(1).map_or(1.0, |above| self.overload(meter, above).powi(-2))
    }

    /// The limits of an app-limited class and of a backlogged one.
    pub(super) fn limits(&self, meter: &Meter, priority: usize) -> (InFlight, InFlight) {
        // No queue of two in each replica makes work that much slower, and one at a time would take long to show it.
        let least = InFlight(if meter.slowdown(&meter.recent) > ROUND_REQUESTS { 2.0 } else { 0.0 });
        let floor = if self.is_probing() { InFlight::ZERO } else { self.test.floor.max(least) };
        let floor = floor * (BACKLOGGED[priority].0 / BACKLOGGED[1].0);
        let tight = self.tight(meter, priority);
        // Less important work that is already in flight must not keep this priority out.
        let below = meter.in_flight_of[priority + 1..].iter().fold(InFlight::ZERO, |sum, &count| sum + count);
        let below = (below - meter.parked.count).max(InFlight::ZERO);
        let is_losing = meter.round.timed_out > 0.0;
        let past_others =
            if is_losing { InFlight::ZERO } else { below + (below * 2.0).min(SLACK * SOME_QUEUE.powi(2)) };
        let backlogged = InFlight((tight.max(floor).0 + self.dither).floor());
        let (times, extra) = APP_LIMITED[priority];
        let loose = self.knee(meter) * times + InFlight(extra) + meter.convoy(priority);
        let app_limited = match priority {
            1.. if self.overload(meter, priority - 1) > 1.0 => return (backlogged, backlogged),
            // Many small classes together would otherwise lengthen the queue.
            _ if self.overload(meter, priority) > 1.0 => loose.min(tight * APP_LIMITED[2].0 + InFlight(1.0)),
            // It need not wait for the others' backlog to drain.
            0 => loose.max(floor * SIGNIFICANT),
            _ => loose,
        };
        let ceiling = self
            .probes
            .ceiling()
            .map_or(InFlight(f64::INFINITY), |ceiling| ceiling.max(meter.convoy(priority)));
        (app_limited.max(floor).max(past_others).min(ceiling), backlogged.min(ceiling))
    }
}
