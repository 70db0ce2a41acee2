//! The limits while some priority does not fit. They hold a short queue: long enough to keep the resource busy.

use super::capacity::Capacity;
use super::drain::DrainProbes;
use super::meter::{HEALTHY_SLOWDOWN, Meter, QUEUED, ROUND_REQUESTS, SOME_QUEUE};
use super::response::{ResponseTest, Slower};
use super::units::{InFlight, Seconds, WorkRate};

/// The queue is this share of the capacity, and as much more for each standard deviation of a latency over its
/// mean: uneven work needs a longer queue, and has a tail that hides it.
const QUEUE: f64 = 0.125;

/// This much throughput may queue too, which covers the time that a thread takes to wake.
const WAKE_UP: Seconds = Seconds(0.001);

/// By the priority that is shed, a multiple of the limit, and a multiple of the root of the capacity for the
/// chance in arrivals. Idle workers cost more when the work that is refused is important.
const TIERS: [(f64, f64); 3] = [(1.4, 5.0), (1.0, 3.0), (1.0, 1.0)];

/// Unless it is shed itself, normal work gets this share of the limit more, and this many requests. Critical work
/// gets twice that.
const STEP: (f64, InFlight) = (0.7, InFlight(3.0));

/// A priority fits when it and the more important ones ask for less than this share of the capacity.
const FITS: f64 = 0.95;

/// Multiples of this, less their whole part, are spread as evenly as can be.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

#[derive(Debug)]
pub(super) struct Shedding {
    /// The most important priority that is shed, or 3 when all fit again.
    pub(super) first: usize,
    pub(super) capacity: Capacity,
    pub(super) test: ResponseTest,
    probes: DrainProbes,
    /// Whether the resource turned out to be slower, with no rise in demand and no timeouts.
    pub(super) was_needless: bool,
    /// What was in flight at the start and has yet to drain. It must not keep more important work out.
    backlog: InFlight,
    /// The requests that would have fitted beside the first priority's, and for how long there have been any.
    spare: f64,
    quiet: Seconds,
    /// A limit's fraction is the share of ticks in which it is one higher.
    dither: f64,
}

impl Shedding {
    /// `peak` is the most work that the resource did before.
    pub(super) fn new(meter: &Meter, first: usize, peak: WorkRate, has_demand_risen: bool) -> Self {
        Self {
            first,
            capacity: Capacity::new(if has_demand_risen { peak } else { meter.recent.work_rate().min(peak) }),
            test: ResponseTest::new(meter, peak, has_demand_risen),
            probes: DrainProbes::default(),
            backlog: meter.in_flight() * QUEUED,
            was_needless: false,
            spare: 0.0,
            quiet: Seconds::ZERO,
            dither: 0.0,
        }
    }

    pub(super) fn is_probing(&self) -> bool {
        self.probes.depth().is_some()
    }

    pub(super) fn widen(&mut self, first: usize) {
        if first < self.first {
            (self.first, self.spare, self.quiet) = (first, 0.0, Seconds::ZERO);
        }
    }

    pub(super) fn step(
        &mut self,
        meter: &mut Meter,
        time_of_day: Seconds,
        peak: WorkRate,
        usual_errors: f64,
    ) {
        self.dither = (self.dither + GOLDEN_RATIO).fract();
        let left = meter.in_flight() * SOME_QUEUE + meter.slack();
        self.backlog = if meter.tick.timed_out > 0.0 { InFlight::ZERO } else { self.backlog.min(left) };
        if self.is_probing() {
            match self.probes.measure(meter, time_of_day) {
                Some(factor @ ..1.0) => meter.rebase(factor),
                Some(factor) => {
                    let in_flight = meter.busy(self.capacity.work) * (factor * QUEUED);
                    self.accept(meter, Slower { factor, in_flight }, peak);
                }
                None => {}
            }
            return self.test.note_probe();
        }
        if meter.round_ended {
            let met = (self.first..3).find(|&priority| meter.refused[priority] > 0.0);
            self.capacity.follow(meter, met.map(|priority| self.tight(meter, priority)), peak, usual_errors);
            let highest = (self.first == 0).then(|| self.limits(meter, 0).0);
            if let Some(slower) = self.test.step(meter, highest, usual_errors) {
                self.accept(meter, slower, peak);
            }
        }
        if !self.test.is_under_way(meter) && !self.capacity.is_searching {
            self.probes.wait(meter, time_of_day);
        }
        self.watch_demand(meter);
    }

    fn accept(&mut self, meter: &mut Meter, slower: Slower, peak: WorkRate) {
        meter.rebase_in_doubt(slower.factor);
        self.was_needless = !self.test.has_cause;
        // Where load was likely, what was in flight may have been a queue as well.
        let in_flight = slower.in_flight * if self.test.has_cause { 0.5 } else { 1.0 };
        let work = meter.rate_for(in_flight).max(meter.demand_through(2).min(peak));
        // Then only a vast slowdown is sure enough to open the limits quickly.
        let is_sure = !self.test.has_cause || slower.factor > ROUND_REQUESTS / 2.0;
        self.capacity = if is_sure { Capacity::at_least(work) } else { Capacity::new(work) };
    }

    /// Stops shedding the first priority when it has fitted for long enough, by a CUSUM test.
    fn watch_demand(&mut self, meter: &Meter) {
        let (tick, capacity) = (&meter.tick, self.capacity.work);
        let load = meter.demand_through(self.first) / capacity.max(meter.served);
        let load = if meter.refused_share[self.first] < 0.01 { load.min(SOME_QUEUE.recip()) } else { load };
        let arrivals = (meter.arrivals * tick.length).0.max(tick.length.0);
        // Other replicas may be holding the queue that this one's demand would fit behind.
        let is_queued = meter.slowdown(&meter.recent) > meter.tolerance() * 1.25 || tick.is_timing_out();
        self.spare = if is_queued { 0.0 } else { (self.spare + (FITS - load) * arrivals).max(0.0) };
        self.quiet = if self.spare > 0.0 { self.quiet + tick.length } else { Seconds::ZERO };
        let is_sure = self.spare > 2.0 * ROUND_REQUESTS || self.quiet > meter.patience() * 2.0;
        if is_sure && self.quiet > meter.demand_memory() * 2.0 {
            let fits = |&priority: &usize| meter.demand_through(priority) < capacity * FITS.powi(2);
            self.first += 1 + (self.first + 1..3).take_while(fits).count();
            (self.spare, self.quiet) = (0.0, Seconds::ZERO);
        }
    }

    /// How many times over this priority and the more important ones ask for the capacity, and 1 if they fit.
    fn overload(&self, meter: &Meter, priority: usize) -> f64 {
        (meter.demand_through(priority) / self.capacity.work).max(1.0)
    }

    /// The limit of the first priority, between probes.
    fn knee(&self, meter: &Meter) -> InFlight {
        let ((times, roots), capacity) = (TIERS[self.first], meter.busy(self.capacity.work));
        let usual = 1.0 + QUEUE * (1.0 + meter.variance.sqrt().min(3.0));
        let slowdown = (usual * meter.tolerance() / HEALTHY_SLOWDOWN).max(1.0 + QUEUE / 2.0) * times;
        // The harder it presses, the less room it needs for chance.
        let chance = roots * capacity.0.sqrt().clamp(1.0, 2.0) / self.overload(meter, self.first).powi(2);
        let waking = meter.requests(self.capacity.work) * WAKE_UP;
        let queue = capacity * (slowdown - 1.0) + waking + InFlight(0.5 + chance);
        (capacity + queue * self.capacity.margin).max(self.test.floor()).max(InFlight(1.0))
    }

    /// The limit of a priority that is shed.
    fn tight(&self, meter: &Meter, priority: usize) -> InFlight {
        let capacity = meter.busy(self.capacity.work);
        // One at a time never queues, and less than that lets replicas that share a worker drain it.
        let drained = self.probes.depth().map(|depth| capacity * (depth * TIERS[priority].0));
        let drained = drained.map(|limit| limit.max(InFlight(SOME_QUEUE.recip())));
        let limit = drained.unwrap_or_else(|| self.knee(meter));
        if priority == self.first {
            return limit;
        }
        // It only fills gaps, and gives way altogether as the more important ones come to want everything.
        limit.min(capacity + InFlight(0.5)) * self.overload(meter, priority - 1).powi(-4)
    }

    /// The limit of a priority that fits, given its backstop.
    pub(super) fn loose(&self, meter: &Meter, priority: usize, backstop: InFlight) -> InFlight {
        let (knee, steps) = (self.knee(meter), (2 - priority) as f64);
        let room = (knee * STEP.0 + STEP.1) * (steps * self.capacity.margin.sqrt());
        (knee + room + meter.convoy(priority)).max(self.backlog.min(backstop))
    }

    /// The limits of an app-limited class and of a backlogged one, in a priority that is shed.
    pub(super) fn limits(&self, meter: &Meter, priority: usize) -> (InFlight, InFlight) {
        let tight = self.tight(meter, priority);
        let backlogged = InFlight((tight.0 + self.dither).floor());
        let is_open = priority == self.first && !self.is_probing();
        (if is_open { tight * 1.25 + InFlight(1.0) } else { backlogged }, backlogged)
    }
}
