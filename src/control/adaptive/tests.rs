//! Each estimator on made-up ticks, with no engine and no chance.

use super::backstop::Backstop;
use super::capacity::Capacity;
use super::class::{Member, Memory};
use super::drain::DrainProbes;
use super::episode::Alarm;
use super::errors::{Advice, Errors};
use super::learning::{Learning, Start};
use super::meter::Meter;
use super::response::ResponseTest;
use super::units::{InFlight, Seconds};
use crate::control::window::{ClassWindow, Traffic};
use crate::{Outcome, Priority};

const TICK: f64 = 0.1;
const BASELINE: f64 = 0.02;

/// One tick of one bulk class. Rates are in requests a second.
#[derive(Clone, Copy, Default)]
struct Load {
    served: f64,
    latency: f64,
    in_flight: f64,
    refused: f64,
    failed: f64,
    timed_out: f64,
    /// Requests of a critical class, none of which ends.
    critical_in_flight: f64,
}

fn steady(served: f64, latency: f64) -> Load {
    Load { served, latency, in_flight: served * latency, ..Load::default() }
}

/// This many in flight at a resource of 20 workers, with more refused.
fn queued(in_flight: f64) -> Load {
    Load { refused: 1000.0, ..steady(in_flight.min(20.0) / BASELINE, BASELINE * (in_flight / 20.0).max(1.0)) }
}

struct Bench {
    meter: Meter,
    memory: Memory,
    now: f64,
}

impl Bench {
    fn cold() -> Self {
        Self { meter: Meter::cold(), memory: Memory::default(), now: 0.0 }
    }

    fn warm() -> Self {
        let mut bench = Self::cold();
        (0..50).for_each(|_| bench.read(steady(500.0, BASELINE), true));
        bench.meter.uncertainty = 0.05;
        bench
    }

    fn read(&mut self, load: Load, is_calm: bool) {
        let [served, refused, failed, timed_out] =
            [load.served, load.refused, load.failed, load.timed_out].map(|rate| rate * TICK);
        (0..served.round() as u32).for_each(|_| self.memory.observe(load.latency, 1.0, Outcome::Success));
        (0..timed_out as u32).for_each(|_| self.memory.observe(1.0, 1.0, Outcome::Overload));
        let ended = served + failed + timed_out;
        let traffic = Traffic {
            admitted: ended,
            tokens: ended,
            ended,
            succeeded: served,
            overloaded: failed + timed_out,
            refused,
            limited: refused,
            ..Traffic::default()
        };
        let (priority, rate, in_flight) = (Priority::Bulk, 1e10, load.in_flight);
        let class = ClassWindow { priority, traffic, rate, can_grow: true, waiters: 0.0, in_flight };
        self.now += TICK;
        let (priority, traffic, in_flight) =
            (Priority::Critical, Traffic::default(), load.critical_in_flight);
        let (critical, mut memory) =
            (ClassWindow { priority, traffic, in_flight, ..class }, Memory::default());
        let members = &mut [Member::new(0, class, &mut self.memory), Member::new(1, critical, &mut memory)];
        self.meter.read(Seconds(self.now), Seconds(TICK), is_calm, members);
    }

    /// Reads the load until `step` has something to say, for this many ticks at most.
    fn until<T>(
        &mut self,
        load: Load,
        ticks: u32,
        mut step: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        (0..ticks).find_map(|_| {
            self.read(load, false);
            step(self)
        })
    }

    fn run(&mut self, load: Load, ticks: u32, mut step: impl FnMut(&mut Self)) {
        self.until(load, ticks, |bench| {
            step(bench);
            None::<()>
        });
    }
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.1, "{value} is not near {expected}");
}

#[test]
fn the_meter_learns_a_baseline_in_a_calm_and_keeps_it_behind_a_queue() {
    let mut bench = Bench::warm();
    assert_near(bench.meter.busy(bench.meter.served).0, 10.0);
    bench.run(queued(60.0), 100, |_| {});
    let meter = &bench.meter;
    assert_near(meter.baseline().0, BASELINE);
    assert_near(meter.slowdown(&meter.recent), 3.0);
    assert_near(meter.crowding(&meter.recent), 3.0);
    assert_near(meter.busy(meter.demand_through(2)).0, 40.0);
}

#[test]
fn a_baseline_in_doubt_is_not_learned_again_behind_a_queue_that_creeps() {
    let mut bench = Bench::warm();
    bench.meter.rebase_in_doubt(1.0);
    for _ in 0..20 {
        let in_flight = 1000.0 * bench.meter.baseline().0;
        bench.run(queued(in_flight * 1.1), 1, |_| {});
        bench.run(queued(in_flight * 1.4), 1, |_| {});
    }
    assert_near(bench.meter.baseline().0, BASELINE);
}

#[test]
fn an_error_is_a_timeout_only_if_it_is_among_the_slowest_outcomes() {
    for (latency, timed_out) in [(0.2, 0.0), (0.9, 1.0)] {
        let mut bench = Bench::warm();
        bench.memory.observe(1.0, 1.0, Outcome::Success);
        bench.memory.observe(latency, 1.0, Outcome::Overload);
        bench.read(Load::default(), false);
        assert_eq!(bench.meter.tick.timed_out, timed_out, "after {latency} s");
    }
}

#[test]
fn a_caller_that_hangs_up_late_at_a_cold_start_has_timed_out() {
    let mut bench = Bench::cold();
    (0..2).for_each(|_| bench.read(steady(100.0, BASELINE), true));
    bench.memory.observe(1.0, 1.0, Outcome::Cancelled);
    bench.read(Load::default(), true);
    assert_eq!(bench.meter.tick.timed_out, 1.0);
    assert_near(bench.meter.baseline().0, BASELINE);
}

#[test]
fn cache_hits_that_overtake_a_backlog_prove_no_capacity() {
    let mut bench = Bench::warm();
    bench.read(Load { served: 5000.0, latency: BASELINE, in_flight: 1000.0, ..Load::default() }, false);
    let meter = &bench.meter;
    assert!(meter.busy(meter.proven(&meter.round)) < InFlight(20.0));
}

#[test]
fn permits_that_stay_while_all_others_pass_are_not_counted() {
    let mut bench = Bench::warm();
    bench.run(Load { in_flight: 210.0, ..steady(500.0, BASELINE) }, 30, |_| {});
    assert_near(bench.meter.uncounted().0, 200.0);
}

#[test]
fn the_capacity_is_found_from_either_side() {
    for start in [5.0, 80.0] {
        let mut bench = Bench::warm();
        let mut capacity = Capacity::new(bench.meter.rate_for(InFlight(start)));
        for _ in 0..60 {
            let limit = bench.meter.busy(capacity.work) * 1.3;
            bench.read(queued(limit.0), false);
            capacity.follow(&bench.meter, Some(limit), capacity.work, 0.0);
        }
        assert_near(bench.meter.busy(capacity.work).0, 20.0);
    }
}

#[test]
fn the_end_of_a_wave_is_not_taken_for_a_fall_of_the_capacity() {
    let mut bench = Bench::warm();
    let mut capacity = Capacity::new(bench.meter.rate_for(InFlight(20.0)));
    bench.run(queued(26.0), 30, |bench| capacity.follow(&bench.meter, None, capacity.work, 0.0));
    bench.read(Load { in_flight: 4.0, ..steady(200.0, 4.0 * BASELINE) }, false);
    capacity.follow(&bench.meter, None, capacity.work, 0.0);
    assert!(bench.meter.busy(capacity.work) > InFlight(18.0), "{capacity:?}");
}

#[test]
fn the_capacity_comes_back_whole_after_a_blackout() {
    let mut bench = Bench::warm();
    let before = bench.meter.served;
    let mut capacity = Capacity::new(before);
    let dark = Load { timed_out: 200.0, in_flight: 20.0, ..Load::default() };
    bench.run(dark, 8, |bench| capacity.follow(&bench.meter, None, before, 0.0));
    assert_near(capacity.work.0, before.0 / 10.0);
    bench.run(steady(200.0, BASELINE), 1, |bench| capacity.follow(&bench.meter, None, before, 0.0));
    assert_near(capacity.work.0, before.0);
}

fn response_to_a_cut(before: Load, after: Load) -> Option<f64> {
    let mut bench = Bench::warm();
    bench.run(before, 10, |_| {});
    let mut test = ResponseTest::new(&bench.meter, bench.meter.served, false);
    assert!(test.floor() > InFlight(20.0));
    bench.until(after, 50, |bench| test.step(&bench.meter, None, 0.0)).map(|slower| slower.factor)
}

#[test]
fn latency_that_follows_a_cut_is_a_queue_and_latency_that_stays_is_none() {
    assert_eq!(response_to_a_cut(queued(80.0), queued(35.0)), None);
    assert_near(response_to_a_cut(steady(1000.0, 0.08), steady(430.0, 0.08)).unwrap(), 4.0);
}

#[test]
fn limits_that_keep_falling_do_not_put_off_the_verdict() {
    let mut bench = Bench::warm();
    bench.run(steady(2000.0, 0.08), 10, |_| {});
    let mut test = ResponseTest::new(&bench.meter, bench.meter.served, false);
    let slower = [1000.0, 600.0, 360.0]
        .into_iter()
        .find_map(|served| bench.until(steady(served, 0.08), 1, |bench| test.step(&bench.meter, None, 0.0)));
    assert_near(slower.unwrap().factor, 4.0);
}

/// When the first probe starts, and what it finds. The clock shows `offset` more than the bench's time.
fn first_probe(offset: f64, drained: Load) -> (f64, Option<f64>) {
    let (mut bench, mut probes) = (Bench::warm(), DrainProbes::default());
    bench.until(queued(30.0), 200, |bench| {
        probes.wait(&bench.meter, Seconds(bench.now + offset));
        probes.depth()
    });
    let start = bench.now + offset;
    let factor =
        bench.until(drained, 10, |bench| probes.measure(&mut bench.meter, Seconds(bench.now + offset)));
    (start, factor)
}

#[test]
fn probes_start_together_by_the_clock_and_lower_a_baseline_that_is_too_high() {
    let (start, factor) = first_probe(1000.02, steady(1400.0, BASELINE / 2.0));
    assert_near(factor.unwrap(), 0.5);
    let (other_start, factor) = first_probe(1001.52, steady(1400.0, BASELINE));
    assert!((start - other_start).abs() < TICK && factor.is_none(), "{start}, {other_start}, {factor:?}");
}

fn alarm(bench: &mut Bench, backstop: &mut Backstop, load: Load, ticks: u32) -> Option<Alarm> {
    bench.until(load, ticks, |bench| backstop.step(&bench.meter, 3, backstop.peak, 0.0))
}

#[test]
fn a_burst_earns_room_and_a_flood_raises_the_alarm() {
    let mut bench = Bench::warm();
    let mut backstop = Backstop::new(bench.meter.served);
    let before = backstop.limits(&bench.meter)[2];
    assert_eq!(alarm(&mut bench, &mut backstop, queued(before.0), 1), None);
    assert_eq!(alarm(&mut bench, &mut backstop, steady(500.0, BASELINE), 5), None);
    let after = backstop.limits(&bench.meter)[2];
    assert!(after > before * 3.0, "{before:?}, then {after:?}");
    assert_eq!(alarm(&mut bench, &mut backstop, queued(after.0), 4), Some(Alarm::Overload(2)));
}

#[test]
fn the_peak_outlasts_idle_hours() {
    let mut bench = Bench::warm();
    let mut backstop = Backstop::new(bench.meter.served);
    assert_eq!(alarm(&mut bench, &mut backstop, Load::default(), 72_000), None);
    assert_near(bench.meter.busy(backstop.peak).0, 10.0);
}

#[test]
fn a_flood_that_comes_in_waves_earns_no_room() {
    let mut bench = Bench::warm();
    let mut backstop = Backstop::new(bench.meter.served);
    let wave = |tick: u32| Load { in_flight: [120.0, 0.0][tick as usize % 2], ..steady(1000.0, 0.06) };
    let raised = (0..20).find_map(|tick| alarm(&mut bench, &mut backstop, wave(tick), 1));
    assert_eq!(raised, Some(Alarm::Overload(2)));
}

#[test]
fn more_in_flight_with_no_more_demand_is_a_slower_resource() {
    let mut bench = Bench::warm();
    let mut backstop = Backstop::new(bench.meter.served);
    assert_eq!(alarm(&mut bench, &mut backstop, steady(500.0, 3.0 * BASELINE), 40), Some(Alarm::Slower));
}

fn start(latency_in_tick: impl Fn(f64) -> f64, refused: f64) -> Option<Start> {
    let (mut bench, mut learning) = (Bench::cold(), Learning::new());
    (1..40).find_map(|tick| {
        bench.read(Load { refused, ..steady(500.0, latency_in_tick(f64::from(tick))) }, true);
        Some(learning.step(&bench.meter)).filter(|&start| start != Start::Undecided)
    })
}

#[test]
fn a_start_is_queued_if_latency_grows_and_throughput_does_not() {
    assert_eq!(start(|_| 0.05, 0.0), Some(Start::Healthy));
    assert!(matches!(start(|tick| 0.05 * tick, 1000.0), Some(Start::Queued(..1.0))));
}

#[test]
fn a_first_epoch_alone_shows_no_queue() {
    let (mut bench, mut learning) = (Bench::cold(), Learning::new());
    bench.read(Load { refused: 1000.0, critical_in_flight: 20.0, ..steady(100.0, 0.2) }, true);
    // Only the other work has ended so far.
    bench.meter.bulk_succeeded = 0.0;
    assert_eq!(learning.step(&bench.meter), Start::Undecided);
}

#[test]
fn timeouts_at_a_start_show_a_queue_before_the_epoch_is_over() {
    let (mut bench, mut learning) = (Bench::cold(), Learning::new());
    let load = Load { refused: 1000.0, critical_in_flight: 5.0, ..steady(100.0, 0.3) };
    for _ in 0..10 {
        bench.read(load, true);
        assert_eq!(learning.step(&bench.meter), Start::Undecided);
    }
    bench.read(Load { timed_out: 50.0, ..load }, true);
    assert!(matches!(learning.step(&bench.meter), Start::Queued(_)));
}

#[test]
fn the_first_limit_of_bulk_work_takes_no_large_step_for_the_throughput_of_other_work() {
    let (mut bench, mut learning) = (Bench::cold(), Learning::new());
    let mut limit_after = |served: f64| {
        bench.read(Load { refused: 1000.0, critical_in_flight: 5.0, ..steady(served, 0.05) }, true);
        bench.meter.bulk_succeeded = 20.0;
        assert_eq!(learning.step(&bench.meter), Start::Undecided);
        learning.limits(&bench.meter)[2]
    };
    let before = limit_after(200.0);
    assert_near(limit_after(400.0) / before, 1.5);
}

#[test]
fn a_first_limit_that_refuses_only_a_few_grows_although_latency_has_risen() {
    let (mut bench, mut learning) = (Bench::cold(), Learning::new());
    let mut limit_after = |load: Load| {
        for _ in 0..10 {
            bench.read(load, true);
            assert_eq!(learning.step(&bench.meter), Start::Undecided);
        }
        learning.limits(&bench.meter)[2]
    };
    let before = limit_after(Load { refused: 10.0, ..steady(150.0, 0.03) });
    assert!(limit_after(Load { refused: 10.0, ..steady(150.0, 0.06) }) > before);
}

#[test]
fn a_first_limit_does_not_grow_on_slow_requests_that_end_in_waves() {
    let (mut bench, mut learning) = (Bench::cold(), Learning::new());
    let verdict = (1..40_u32).find_map(|tick| {
        // Ten workers end every 0.7 s, over two ticks.
        let served = if tick < 7 { 0.0 } else { [60.0, 40.0, 0.0, 0.0, 0.0, 0.0, 0.0][tick as usize % 7] };
        let latency = 0.7 * f64::from((tick / 7).min(3));
        let load = Load { in_flight: 32.0, refused: 5000.0, critical_in_flight: 5.0, ..Load::default() };
        bench.read(Load { served, latency, ..load }, true);
        Some(learning.step(&bench.meter)).filter(|&start| start != Start::Undecided)
    });
    assert!(matches!(verdict, Some(Start::Queued(_))), "{verdict:?}");
    assert_eq!(learning.limits(&bench.meter)[2], InFlight(32.0));
}

#[test]
fn a_cold_start_is_measured_before_it_is_cut() {
    let mut bench = Bench::cold();
    (0..3).for_each(|_| bench.read(Load { in_flight: 60.0, ..steady(100.0, 0.05) }, true));
    let mut test = ResponseTest::new(&bench.meter, bench.meter.served, false);
    assert_near(test.floor().0, 60.0);
    bench.run(steady(300.0, 0.2), 6, |bench| assert!(test.step(&bench.meter, None, 0.0).is_none()));
    assert_near(test.floor().0, 23.0);
    let slower = bench.until(steady(120.0, 0.2), 20, |bench| test.step(&bench.meter, None, 0.0));
    assert_near(slower.unwrap().factor * bench.meter.baseline().0, 0.2);
}

/// The advice once a cut has been tried. `failing` gives the errors a second at a rate of calls.
fn after_a_cut(waiting: f64, failing: impl Fn(f64) -> f64) -> (Option<Advice>, Errors) {
    let (mut bench, mut errors) = (Bench::warm(), Errors::default());
    let load = |calls: f64| {
        let load = steady(calls - failing(calls), BASELINE);
        Load { failed: failing(calls), in_flight: load.in_flight + waiting, ..load }
    };
    let mut advise = |bench: &mut Bench, is_throttled| {
        Some(errors.step(&bench.meter, false, is_throttled)).filter(|&advice| advice != Advice::Hold)
    };
    let mut calls = 1000.0;
    let mut advice = bench.until(load(calls), 20, |bench| advise(bench, false));
    for _ in 0..3 {
        let Some(Advice::Cut(kept)) = advice else { break };
        calls *= kept;
        advice = bench.until(load(calls), 20, |bench| advise(bench, true));
    }
    (advice, errors)
}

#[test]
fn errors_that_a_cut_stops_are_a_quota_and_others_are_usual() {
    let (advice, errors) = after_a_cut(0.0, |calls| (calls - 600.0).max(0.0));
    assert!(advice == Some(Advice::Clear) && errors.follows_load && errors.usual < 0.01, "{errors:?}");
    let (advice, errors) = after_a_cut(0.0, |calls| calls * 0.4);
    assert_eq!(advice, Some(Advice::Release));
    assert_near(errors.usual, 0.4);
}

#[test]
fn the_errors_of_a_bounded_queue_that_stays_full_are_not_usual() {
    let (advice, errors) = after_a_cut(100.0, |calls| calls * 0.4);
    assert!(matches!(advice, Some(Advice::Cut(_))) && errors.usual < 0.11, "{advice:?}, {errors:?}");
}
