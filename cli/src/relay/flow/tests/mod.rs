//! The pump, the feed and the publisher against models of both brokers. In every test, the model of the log
//! fails on an ack for an event that was not confirmed.

mod dice;
mod log;
mod rabbit;
mod world;

use std::time::Duration;

use tidegate::Priority::{Bulk, Critical, Normal};
use tokio::time::sleep;

use self::dice::Nature::{self, Good};
use self::log::ACK_WAIT;
use self::rabbit::{MISSING, SHARED, SILENT, UNBOUND};
use self::world::{MAX_DEPTH, World, run};

const WORKS: &str = "events";
const SECOND: Duration = Duration::from_secs(1);

/// Sends a good event of one type ten times a second.
async fn trickle(world: &World, kind: usize, seconds: u32) -> Vec<u64> {
    let mut sent = Vec::new();
    for _ in 0..10 * seconds {
        sent.extend(world.send(kind, Good, 1));
        sleep(SECOND / 10).await;
    }
    sent
}

#[test]
fn every_good_event_arrives_through_any_sequence_of_faults() {
    let types = [(Critical, WORKS), (Normal, WORKS), (Normal, WORKS), (Bulk, WORKS), (Bulk, SHARED)];
    for seed in 0..16 {
        run(seed, &types, async |world| {
            let (dice, rabbit) = (&world.dice, &world.rabbit);
            dice.is_stormy.set(true);
            let mut replicas = [world.replica(), world.replica()];
            for _ in 0..100 {
                let (kind, replica) = (dice.number(0..types.len()), &mut replicas[dice.number(0..2)]);
                match dice.number(0..20) {
                    0 => replica.lose_link(),
                    1..=3 => replica.mend_link(world),
                    4 => std::mem::replace(replica, world.replica()).stop(dice.millis(0..10)).await,
                    5 => *replica = world.replica(),
                    6 => rabbit.is_full.set(!rabbit.is_full.get()),
                    7 => {
                        rabbit.is_alarmed.set(true);
                        replica.block_link();
                        sleep(dice.millis(0..3000)).await;
                        rabbit.is_alarmed.set(false);
                    }
                    8 | 9 => _ = world.send(kind, Nature::BAD[dice.number(0..4)], dice.number(1..4)),
                    10 => _ = world.send(kind, Nature::Notice, 1),
                    _ => _ = world.send(kind, Good, dice.number(1..30)),
                }
                sleep(dice.millis(0..[5, 400][dice.number(0..2)])).await;
            }
            dice.is_stormy.set(false);
            rabbit.is_full.set(false);
            replicas.iter_mut().for_each(|replica| replica.mend_link(world));
            sleep(2 * ACK_WAIT).await;

            assert!(
                world.slowest(&world.all_of(Good)) < Duration::MAX,
                "seed {seed}: a good event is missing"
            );
            assert_eq!(world.queue.arrived.borrow().len(), world.all_of(Good).len(), "seed {seed}");
            let left: Vec<Nature> = world.types.iter().flat_map(|(_, _, log)| log.left()).collect();
            let bad: usize = Nature::BAD.map(|nature| world.all_of(nature).len()).iter().sum();
            assert!(
                left.len() == bad && left.iter().all(|it| Nature::BAD.contains(it)),
                "seed {seed}: {left:?}"
            );
        });
    }
}

#[test]
fn one_replica_keeps_the_order_and_a_drain_makes_no_duplicate() {
    for seed in 0..10 {
        run(seed, &[(Bulk, WORKS)], async |world| {
            world.queue.capacity.set(Some(500));
            world.types[0].2.state.borrow_mut().max_batch = [usize::MAX, 1, 7][seed as usize % 3];
            let sent = world.send(0, Good, 2000);
            let first = world.replica();
            sleep(world.dice.millis(0..2000)).await;
            first.stop(5 * SECOND).await;
            let _second = world.replica();
            sleep(20 * SECOND).await;
            let taken: Vec<u64> = world.rabbit.taken.borrow().iter().map(|(sequence, _)| *sequence).collect();
            assert!(taken == sent, "seed {seed}: {} of {}", taken.len(), sent.len());
        });
    }
}

#[test]
fn good_events_pass_bad_ones_of_their_type_at_once() {
    for nature in Nature::BAD {
        for bad in [1, 20, 200] {
            run(bad as u64, &[(Normal, WORKS)], async |world| {
                world.send(0, nature, bad);
                let replica = world.replica();
                let good = trickle(world, 0, 70).await;
                let bound = SECOND / 2 + Duration::from_millis(6) * bad as u32;
                assert!(world.slowest(&good) < bound, "{bad} {nature:?}: {:?}", world.slowest(&good));
                assert_eq!((world.types[0].2.left().len(), replica.stuck_types()), (bad, 1));
            });
        }
    }
}

#[test]
fn more_bad_events_than_the_log_leaves_unacked_are_passed_too() {
    run(1, &[(Normal, WORKS)], async |world| {
        world.send(0, Nature::LongHeaderName, 2100);
        let (good, _replica) = (world.send(0, Good, 10), world.replica());
        sleep(6 * SECOND).await;
        assert!(world.slowest(&good) < Duration::MAX);
    });
}

#[test]
fn an_event_that_is_too_large_makes_no_duplicate_of_its_neighbours() {
    run(1, &[(Normal, WORKS)], async |world| {
        for _ in 0..10 {
            world.send(0, Good, 9);
            world.send(0, Nature::TooLarge, 1);
        }
        let _replica = world.replica();
        sleep(2 * ACK_WAIT).await;
        assert_eq!((world.queue.arrived.borrow().len(), world.duplicates()), (90, 0));
    });
}

#[test]
fn bad_types_hold_up_no_other_and_cost_little() {
    const BAD_TYPES: usize = 50;
    for exchange in [MISSING, UNBOUND] {
        let mut types = vec![(Normal, exchange); BAD_TYPES];
        types.push((Normal, WORKS));
        run(1, &types, async |world| {
            (0..BAD_TYPES).for_each(|kind| _ = world.send(kind, Good, 200));
            world.send(BAD_TYPES, Nature::TooLarge, 20);
            let replica = world.replica();
            let good = trickle(world, BAD_TYPES, 40).await;
            assert!(world.slowest(&good) < SECOND, "{exchange}: {:?}", world.slowest(&good));
            assert_eq!(replica.stuck_types(), BAD_TYPES + 1);
            let publishes = world.rabbit.publishes.get();
            assert!(publishes < 40 * 500 + BAD_TYPES * 200, "{exchange}: {publishes}");
        });
    }
}

#[test]
fn types_that_get_no_confirm_leave_the_window_to_others() {
    const SILENT_TYPES: usize = 50;
    let mut types = vec![(Normal, SILENT); SILENT_TYPES];
    types.push((Normal, WORKS));
    run(1, &types, async |world| {
        world.is_law_off.set(true);
        let replica = world.replica();
        let mut good = trickle(world, SILENT_TYPES, 5).await;
        (0..SILENT_TYPES).for_each(|kind| _ = world.send(kind, Good, 3));
        good.extend(trickle(world, SILENT_TYPES, 70).await);
        assert!(world.slowest(&good) < 5 * SECOND, "{:?}", world.slowest(&good));
        assert_eq!(replica.stuck_types(), SILENT_TYPES);
    });
}

#[test]
fn nothing_is_retried_while_a_watched_queue_is_full() {
    run(1, &[(Normal, SHARED), (Normal, WORKS)], async |world| {
        world.rabbit.is_full.set(true);
        let replica = world.replica();
        let held = world.send(0, Good, 20);
        let others = trickle(world, 1, 40).await;
        assert_eq!((world.duplicates(), replica.stuck_types()), (0, 1));
        assert!(world.slowest(&others) < SECOND);
        world.rabbit.is_full.set(false);
        sleep(SECOND).await;
        assert!(held.iter().all(|sequence| world.rabbit.has_confirmed(*sequence)));
        assert_eq!(replica.stuck_types(), 0);
    });
}

#[test]
fn a_replica_that_loses_rabbitmq_leaves_its_events_to_another() {
    run(1, &[(Critical, WORKS)], async |world| {
        let cut_off = world.replica();
        sleep(SECOND).await;
        cut_off.block_link();
        let mut sent = world.send(0, Good, 1);
        sleep(SECOND / 10).await;
        let _healthy = world.replica();
        cut_off.lose_link();
        sent.extend(trickle(world, 0, 20).await);
        assert!(world.slowest(&sent) < SECOND / 2, "{:?}", world.slowest(&sent));
    });
}

#[test]
fn no_wait_causes_a_redelivery() {
    run(1, &[(Critical, WORKS)], async |world| {
        let mut replicas = [world.replica(), world.replica()];
        sleep(SECOND).await;
        world.rabbit.is_alarmed.set(true);
        replicas[0].block_link();
        world.send(0, Good, 50);
        sleep(3 * ACK_WAIT).await;
        world.rabbit.is_alarmed.set(false);
        replicas[0].mend_link(world);
        sleep(5 * SECOND).await;
        assert_eq!((world.types[0].2.state.borrow().deliveries, world.types[0].2.left().len()), (50, 0));
    });
}

#[test]
fn a_campaign_over_hundreds_of_types_is_overtaken_and_moves_in_batches() {
    const BUSY: usize = 300;
    const QUIET: usize = 5;
    const EVENTS_PER_TYPE: usize = 25;
    let mut types = vec![(Bulk, WORKS); BUSY + QUIET];
    types.push((Critical, WORKS));
    run(1, &types, async |world| {
        world.queue.capacity.set(Some(500));
        let _replicas = [world.replica(), world.replica()];
        trickle(world, BUSY + QUIET, 2).await;
        let (mut campaign, mut critical, mut quiet) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..EVENTS_PER_TYPE {
            campaign.extend((0..BUSY).flat_map(|kind| world.send(kind, Good, 1)));
            sleep(SECOND / EVENTS_PER_TYPE as u32).await;
        }
        for kind in BUSY..BUSY + QUIET {
            critical.extend(trickle(world, BUSY + QUIET, 2).await);
            quiet.extend(world.send(kind, Good, 1));
        }
        sleep(7 * SECOND).await;
        let slowest @ [critical, quiet, campaign] =
            [critical, quiet, campaign].map(|sent| world.slowest(&sent));
        assert!(critical < SECOND && quiet < 2 * SECOND && campaign < 17 * SECOND, "{slowest:?}");
        let fetches: usize = world.types[..BUSY].iter().map(|it| it.2.state.borrow().filled_requests).sum();
        assert!(fetches < EVENTS_PER_TYPE * BUSY / 3, "{fetches} fetches");
        assert!(world.queue.deepest.get() <= 2 * MAX_DEPTH as usize, "{}", world.queue.deepest.get());
    });
}

#[test]
fn events_that_wait_for_a_queue_are_not_counted_as_refused() {
    run(1, &[(Bulk, WORKS), (Bulk, WORKS), (Normal, WORKS), (Critical, WORKS)], async |world| {
        world.queue.capacity.set(Some(0));
        let replica = world.replica();
        let sent: Vec<u64> = (0..4).flat_map(|kind| world.send(kind, Good, 1000)).collect();
        sleep(10 * SECOND).await;
        assert!(world.rabbit.taken.borrow().len() < sent.len() / 2);
        world.queue.capacity.set(Some(500));
        sleep(30 * SECOND).await;
        assert!(world.slowest(&sent) < Duration::MAX);
        let refused: u64 = replica.engine.snapshot().classes.iter().map(|class| class.rejected.total()).sum();
        assert_eq!(refused, 0);
    });
}
