//! Counters and samples.

use super::{become_thread, end, explore, in_flight, make_shards, spawn, start, unthrottled};
use crate::admission::shard::{Count, Sample};
use crate::{Class, Outcome};

fn record(class: &Class, slot: u32) {
    let (core, sample) = (class.core(), Sample { nanos: 1.0, slot, weight: 1, outcome: Outcome::Success });
    core.shared.shards.record(core.shards.mine(), sample);
}

fn drain_slots(class: &Class) -> Vec<u32> {
    let mut slots = Vec::new();
    class.core().shared.shards.drain_samples(|sample, _| slots.push(sample.slot));
    slots
}

#[test]
fn threads_that_share_counters_lose_no_outcome() {
    explore(|| {
        let class = unthrottled();
        let [first, second] = [(); 2].map(|()| start(&class).unwrap());
        let other = spawn(&class, |class| end(class, first));
        end(&class, second);
        other.join().unwrap();
        assert_eq!((class.core().counts()[Count::Ended(Outcome::Success)], in_flight(&class)), (2, 0));
    });
}

#[test]
fn a_reader_never_sees_more_ended_than_admitted() {
    explore(|| {
        let class = unthrottled();
        make_shards(&class, 2);
        let reader = spawn(&class, |class| class.core().counts());
        let work = start(&class).unwrap();
        // It ends in a shard that is read later than the one that admitted it.
        become_thread(1);
        end(&class, work);
        let counts = reader.join().unwrap();
        assert!(counts.ended() <= counts[Count::Admitted]);
    });
}

#[test]
fn a_drain_racing_a_thread_s_samples_sees_each_once() {
    explore(|| {
        let class = unthrottled();
        make_shards(&class, 1);
        // The drain is the spawned thread, as loom does not explore this race the other way round.
        let tick = spawn(&class, drain_slots);
        (1..=2).for_each(|slot| record(&class, slot));
        assert_eq!([tick.join().unwrap(), drain_slots(&class)].concat(), [1, 2]);
    });
}

#[test]
fn threads_with_no_shard_overwrite_no_sample_of_each_other() {
    explore(|| {
        let class = unthrottled();
        let other = spawn(&class, |class| record(class, 1));
        record(&class, 2);
        other.join().unwrap();
        let mut slots = drain_slots(&class);
        slots.sort_unstable();
        assert_eq!(slots, [1, 2]);
    });
}
