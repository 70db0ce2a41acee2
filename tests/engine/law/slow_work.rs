//! Slow work yields to quick and to more important work on a resource that they share.

use tidegate::Priority::{Bulk, Critical, Normal};

use super::cases::{Caller, Case, Checks, cases};
use super::world::{Resource, World};

/// A pool with critical queries, and a consumer of slow bulk jobs that has just started.
fn pool_with_jobs(case: Case, jobs: Caller, (workers, rate, query, job): (usize, f64, f64, f64)) -> World {
    let mut world = World::new(case, workers);
    world.add(Critical, Resource::Workers, rate, query);
    let bulk = world.add(Bulk, Resource::Workers, 0.0, job);
    world.set_deadlines(job);
    world.run(20.0);
    world.consume(bulk, jobs);
    world
}

/// Workers, queries a second, and the mean times of a query and of a job. The latter is the queries' timeout too.
const POOLS: [(usize, f64, f64, f64); 3] =
    [(20, 20.0, 0.02, 2.0), (10, 40.0, 0.01, 1.5), (40, 10.0, 0.05, 3.0)];

#[test]
fn a_backlog_of_slow_jobs_uses_the_pool_and_costs_critical_work_little() {
    let mut checks = Checks::default();
    for case in cases() {
        for (&jobs, pool) in Caller::ALL.iter().flat_map(|jobs| POOLS.map(|pool| (jobs, pool))) {
            let (tallies, used) = pool_with_jobs(case, jobs, pool).run_and_meter(120.0);
            checks.that(
                tallies[0].served() >= 0.97 && used >= 0.7,
                format!("{case}, {jobs:?} jobs, {pool:?}: critical {}, {used:.2} of the pool", tallies[0]),
            );
        }
    }
}

#[test]
fn bulk_gains_no_room_while_critical_work_is_refused_or_times_out() {
    let mut checks = Checks::default();
    for case in cases() {
        for (&jobs, pool) in Caller::ALL.iter().flat_map(|jobs| POOLS.map(|pool| (jobs, pool))) {
            let mut world = pool_with_jobs(case, jobs, pool);
            // Until a first query has timed out, the law cannot know.
            world.run(2.0 * pool.3);
            let mut gains = Vec::new();
            let (mut before, mut was_losing) = (0, false);
            for second in 0..60 {
                let is_losing = world.run(1.0)[0].served() < 1.0;
                let held = world.flows[1].class.snapshot().in_flight;
                if was_losing && is_losing && held > before.max(pool.0 as u64) {
                    gains.push((second, before, held));
                }
                (before, was_losing) = (held, is_losing);
            }
            let figures = format!("{case}, {jobs:?} jobs, {pool:?}: (second, from, to) {gains:?}");
            checks.that(gains.is_empty(), figures);
        }
    }
}

#[test]
fn chat_gets_its_first_chunk_from_a_model_server_that_batch_floods() {
    let mut checks = Checks::default();
    for case in cases() {
        for (slots, chats, batches, mean) in [(8, 0.8, 4.0, 5.5), (16, 1.5, 10.0, 5.5), (6, 1.0, 6.0, 3.0)] {
            let mut world = World::new(case, slots);
            let chat = world.add(Critical, Resource::Stream(0.1), chats, mean);
            let batch = world.add(Bulk, Resource::Stream(0.1), 0.0, mean);
            world.flows.iter_mut().for_each(|flow| flow.spread = 0.82);
            (world.flows[chat].deadline, world.flows[batch].deadline) = (5.0, 60.0);
            // One seed starts in the flood.
            world.run(30.0 * case.seed as f64);
            world.flows[batch].rate = batches;
            let (tallies, used) = world.run_and_meter(400.0);
            checks.that(
                tallies[chat].served() >= 0.85,
                format!("{case}, {slots} slots: chat {}, {used:.2} of the slots", tallies[chat]),
            );
        }
    }
}

#[test]
fn a_class_that_turns_slow_leaves_workers_for_another_of_its_priority() {
    // The pile from before the first slow end takes too long to drain.
    let mut checks = Checks::with_known_misses(5);
    for case in cases() {
        for (workers, rate, quick, slow) in
            [(20, 100.0, 0.03, 1.0), (20, 40.0, 0.03, 1.0), (50, 200.0, 0.02, 0.6)]
        {
            let mut world = World::new(case, workers);
            let [other, turning] = [(); 2].map(|()| world.add(Normal, Resource::Workers, rate, quick));
            world.set_deadlines(2.0);
            world.run(20.0);
            world.flows[turning].service = slow;
            world.run(10.0);
            let tally = world.run(40.0)[other];
            checks
                .that(tally.served() >= 0.95, format!("{case}, {workers} workers, {rate} a second: {tally}"));
        }
    }
}

/// Critical writes of one row, at twice what its lock allows, in a pool that quick normal reads share.
fn hot_row(case: Case, (workers, lock, reads): (usize, f64, f64)) -> World {
    let mut world = World::new(case, workers);
    let writes = world.add(Critical, Resource::Lock, 0.2 / lock, lock);
    world.add(Normal, Resource::Workers, reads, 0.002);
    world.run(10.0);
    world.flows[writes].rate = 2.0 / lock;
    world
}

const HOT_ROWS: [(usize, f64, f64); 3] = [(10, 0.011, 200.0), (10, 0.025, 60.0), (20, 0.006, 400.0)];

#[test]
fn critical_writes_that_fight_over_a_row_leave_the_pool_to_reads() {
    let mut checks = Checks::default();
    for (case, row) in cases().flat_map(|case| HOT_ROWS.map(|row| (case, row))) {
        let reads = hot_row(case, row).run(30.0)[1];
        checks.that(reads.served() >= 0.9, format!("{case}, {row:?}: reads {reads}"));
    }
}

#[test]
fn a_class_that_gains_nothing_from_more_places_does_not_hold_them() {
    let mut checks = Checks::default();
    for (case, row) in cases().flat_map(|case| HOT_ROWS.map(|row| (case, row))) {
        let mut world = hot_row(case, row);
        world.run(10.0);
        let (mut held, mut written) = (0.0, 0.0);
        for _ in 0..200 {
            written += world.run(0.1)[0].succeeded;
            held += world.flows[0].class.snapshot().in_flight as f64 / 200.0;
        }
        let used = written * row.1 / 20.0;
        checks.that(
            held < row.0 as f64 && used >= 0.8,
            format!("{case}, {row:?}: writes hold {held:.1} places, and use {used:.2} of the lock"),
        );
    }
}

#[test]
fn a_fight_over_a_row_within_a_quick_class_leaves_the_pool_to_reads_beside_slow_exports() {
    // With a slow lock, the reads can take its queue for their baseline.
    let mut checks = Checks::with_known_misses(3);
    for (seed, row) in (0..30).flat_map(|seed| HOT_ROWS.map(|row| (seed, row))) {
        let mut world = World::new(Case { seed, caller: Caller::Waiting }, row.0);
        let writes = world.add(Critical, Resource::Lock, 0.1 / row.1, row.1);
        let reads = world.add(Normal, Resource::Workers, row.2, 0.0005);
        let others = world.add(Critical, Resource::Workers, 60.0, 0.001);
        world.flows[others].class = world.flows[writes].class.clone();
        world.add(Bulk, Resource::Workers, 2.0, 0.12);
        world.run(4.0);
        world.flows[writes].rate = 2.0 / row.1;
        let reads = world.run(10.0)[reads];
        checks.that(reads.served() >= 0.9, format!("seed {seed}, {row:?}: reads {reads}"));
    }
}
