//! Errors that follow load are kept few, and those that do not are let be.

use super::cases::{Checks, cases_and_priorities};
use super::world::{Resource, World};

#[test]
fn a_quota_is_found_and_kept_to() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        for (quota, times) in [(100.0, 1.5), (100.0, 3.0), (20.0, 3.0), (600.0, 1.5)] {
            let mut world = World::new(case, 0);
            let flow = world.add(priority, Resource::Quota(quota), times * quota, 0.02);
            world.run(10.0);
            let tally = world.run(60.0)[flow];
            let (failed, used) = (1.0 - tally.succeeded / tally.admitted, tally.succeeded / 60.0 / quota);
            checks.that(
                failed <= 0.15 && used >= 0.8,
                format!("{case}, {priority}, {times} x {quota}: {failed:.2} fail, {used:.2} used"),
            );
        }
    }
}

#[test]
fn errors_that_load_does_not_cause_are_learned_as_usual() {
    let mut checks = Checks::default();
    for (case, priority) in cases_and_priorities() {
        for share in [0.15, 0.4] {
            let mut world = World::new(case, 0);
            let flow = world.add(priority, Resource::Flaky(share), 300.0, 0.02);
            let tally = world.run(100.0)[flow];
            checks.that(tally.refused() < 0.05, format!("{case}, {priority}, {share}: {tally}"));
        }
    }
}
