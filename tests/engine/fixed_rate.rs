//! A class whose floor is its ceiling is a plain rate limiter.

use std::sync::Mutex;
use std::time::Duration;

use tidegate::{Priority, Reason};

use crate::support::backend::Backend;
use crate::support::{HOUR, Rig, YEAR, assert_near, drain, ms, race, reason, secs};

#[test]
fn five_a_second_is_fifty_in_ten_seconds() {
    for mut rig in Rig::both_laws() {
        let class = rig.drained(5.0, None);
        assert_eq!(rig.flood(&class, secs(10)), 50);
    }
}

/// Has `threads` share out 4,000 steps of the clock, each taking all it can after its steps.
fn assert_admits_its_rate(rig: Rig, threads: usize, rate: f64, tokens: f64) {
    const STEPS: usize = 4000;
    let step = Duration::from_secs_f64(tokens / rate / STEPS as f64);
    // Room for the steps of threads that have not yet taken their tokens.
    let class = rig.drained(rate, (16.0 * tokens / STEPS as f64) as u32 + 16);
    let controller = Mutex::new(rig.controller);
    let take_step = |index: usize| {
        rig.clock.advance(step);
        if index.is_multiple_of(50) {
            controller.lock().unwrap().tick();
        }
        drain(&class)
    };
    let admitted: u64 = race(threads, || (0..STEPS / threads).map(take_step).sum::<u64>()).iter().sum();
    assert_near((admitted + drain(&class)) as f64, tokens, 0.001 * tokens);
}

#[test]
fn slow_or_fast_the_rate_holds_to_a_thousandth_from_one_thread_or_eight() {
    for (rate, tokens) in [(0.01, 2e3), (7.0, 5e3), (3e3, 2e4), (7e4, 1e5), (7e6, 1e6)] {
        for threads in [1, 8] {
            Rig::both_laws().into_iter().for_each(|rig| assert_admits_its_rate(rig, threads, rate, tokens));
        }
    }
}

#[test]
fn a_bucket_starts_full_and_no_idle_time_fills_it_further() {
    for (rate, burst) in [(0.3, 10), (10.0, 1), (333.0, 77), (1e6, 1000)] {
        let rig = Rig::adaptive();
        let class = rig.fixed(rate, burst);
        for idle in [Duration::ZERO, HOUR, YEAR, 20 * YEAR, 40 * YEAR] {
            rig.clock.advance(idle);
            assert_eq!(drain(&class), u64::from(burst), "{rate} a second, after {idle:?}");
        }
    }
}

#[test]
fn a_burst_that_is_not_set_is_two_tokens_and_50_ms() {
    for (rate, burst) in [(1.0, 2), (100.0, 7), (10_000.0, 502)] {
        assert_eq!(drain(&Rig::adaptive().fixed(rate, None)), burst);
    }
}

#[test]
fn the_full_burst_is_back_after_eight_threads_drain_it() {
    for (rate, burst) in [(100.0, 100), (1e3, 500), (1e6, 20_000)] {
        for mut rig in Rig::both_laws() {
            let class = rig.fixed(rate, burst);
            for _ in 0..5 {
                assert_eq!(race(8, || drain(&class)).iter().sum::<u64>(), u64::from(burst));
                rig.pass(secs(1));
            }
        }
    }
}

#[test]
fn one_token_has_one_winner_among_64_racers() {
    for rate in [1.0, 1e6] {
        for rig in Rig::both_laws() {
            let class = rig.fixed(rate, 1);
            for _ in 0..5 {
                let won = race(64, || class.try_admit().is_ok());
                assert_eq!(won.into_iter().filter(|&won| won).count(), 1);
                rig.clock.advance(secs(1));
            }
        }
    }
}

#[test]
fn a_retry_succeeds_at_the_hint_and_not_before() {
    for (rate, cost) in [(0.001, 1), (3.0, 1), (3.0, 4), (333.0, 1), (1e6, 1), (1e6, 900)] {
        let rig = Rig::adaptive();
        let class = rig.fixed(rate, 1000);
        for _ in 0..3 {
            drain(&class);
            let rejected = class.try_admit_n(cost).unwrap_err();
            assert_eq!(rejected.reason(), Reason::Rate);
            rig.clock.advance(rejected.retry_after() - Duration::from_nanos(1));
            assert_eq!(class.try_admit_n(cost).unwrap_err().retry_after(), Duration::from_nanos(1));
            rig.clock.advance(Duration::from_nanos(1));
            assert_eq!(reason(class.try_admit_n(cost)), None, "{rate} a second");
        }
    }
}

#[test]
fn a_refusal_says_why_and_when() {
    let rig = Rig::adaptive();
    let class = rig.drained(10.0, 1);
    rig.clock.advance(ms(97));
    let rejected = class.try_admit().unwrap_err();
    assert_eq!(rejected.to_string(), "rejected: the class is over its rate; retry after 3ms");
}

#[test]
fn congestion_does_not_move_a_fixed_rate() {
    for mut rig in Rig::both_laws() {
        let class = rig.fixed(100.0, None);
        for _ in 0..100 {
            class.try_admit().unwrap().overload();
            rig.tick_with_errors(20, 0);
        }
        drain(&class);
        assert_eq!((class.rate(), rig.flood(&class, secs(2))), (100.0, 200));
    }
}

#[test]
fn a_busy_thread_keeps_no_token_from_the_others_and_never_passes_the_burst() {
    for burst in [16, 800, 100_000] {
        let rig = Rig::adaptive();
        let class = rig.fixed(1e7, burst);
        let burst = u64::from(burst);
        (0..burst / 2).for_each(|_| class.try_admit().unwrap().ignore());
        assert_eq!(race(1, || drain(&class))[0], burst / 2);
        rig.clock.advance(secs(1));
        assert_eq!(drain(&class), burst);
    }
}

#[test]
fn a_ceiling_that_the_user_set_has_a_second_s_burst() {
    for (ceiling, offered) in [(20.0, 10.0), (100.0, 70.0), (8.0, 2.0)] {
        let mut backend = Backend::new(Rig::adaptive(), 100, ms(10));
        let class = backend.rig.builder(Priority::Normal).max_rate(ceiling).build().unwrap();
        let [tally] = backend.run([(&class, offered)], secs(200));
        assert!(tally.admitted_share() > 0.995, "{ceiling}: {tally:?}");
        backend.rig.pass(secs(5));
        assert_eq!(drain(&class), ceiling as u64);
    }
}
