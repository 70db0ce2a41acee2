//! A lasting flood is refused at once, and neither it nor a stall leaves a mark.

use tidegate::Priority::{Bulk, Critical, Normal};

use super::cases::{Caller, Checks, cases};
use super::world::{Resource, World};

#[test]
fn a_lasting_flood_is_refused_at_once_by_a_cut_rate_that_is_released_after_it() {
    let mut checks = Checks::default();
    for case in cases().filter(|case| case.caller == Caller::Waiting) {
        for (priority, workers, service, load) in
            [(Bulk, 20, 0.02, 3.0), (Normal, 8, 0.05, 10.0), (Bulk, 40, 0.2, 2.0)]
        {
            let (mut world, capacity) = (World::new(case, workers), workers as f64 / service);
            let name = format!("{case}, {priority} at {load} times {workers} workers");
            let critical = world.add(Critical, Resource::Workers, 0.2 * capacity, service);
            let flood = world.add(priority, Resource::Workers, 0.3 * capacity, service);
            world.set_deadlines(3.0);
            world.run(10.0);
            world.flows[flood].rate = load * capacity;
            world.run(10.0);
            let tallies = world.run(10.0);
            let at_once = tallies[flood].turned_away / (tallies[flood].offered - tallies[flood].admitted);
            let goodput = (tallies[critical].succeeded + tallies[flood].succeeded) / 10.0 / capacity;
            checks.that(
                at_once >= 0.8 && goodput >= 0.85 && tallies[critical].served() >= 0.99,
                format!(
                    "{name}: {at_once:.2} of the refusals at once by the rate, goodput {goodput:.2}, critical {}",
                    tallies[critical]
                ),
            );

            world.flows[flood].rate = 0.3 * capacity;
            world.run(5.0);
            let (tally, rate) = (world.run(5.0)[flood], world.flows[flood].class.rate());
            checks.that(
                tally.served() > 0.99 && rate == f64::INFINITY,
                format!("{name}, after it: {tally}, at a rate of {rate:.0}"),
            );
        }
    }
}

#[test]
fn work_resumes_after_a_stall_in_which_every_caller_gave_up_and_left_its_work_queued() {
    let mut checks = Checks::default();
    for case in cases() {
        for (workers, service, load, stall) in
            [(20, 0.02, 0.8, 5.0), (8, 0.05, 0.9, 10.0), (20, 0.05, 1.5, 3.0)]
        {
            let (mut world, capacity) = (World::new(case, workers), workers as f64 / service);
            world.add(Critical, Resource::Workers, 0.3 * capacity, service);
            world.add(Normal, Resource::Workers, (load - 0.3) * capacity, service);
            world.run(10.0);
            world.stall(stall);
            world.run(stall + 10.0);
            let tallies = world.run(5.0);
            let goodput =
                (tallies[0].succeeded + tallies[1].succeeded) / 5.0 / capacity / f64::min(load, 1.0);
            checks.that(
                tallies[0].served() > 0.95 && goodput > 0.85,
                format!(
                    "{case}, {stall} s at a load of {load}: critical {}, goodput {goodput:.2}",
                    tallies[0]
                ),
            );
        }
    }
}
