//! The simulated world, against results that are known from arithmetic or queueing theory.

use serde_json::Value;

use crate::{Folder, assert_near, number, scenario, share};

const CONSTANT: &str = "distribution = 'constant'";

fn unguarded(top: &str, backend: &str, traffic: &str) -> Value {
    Folder::with(&scenario(top, backend, traffic)).run("none")["total"].clone()
}

#[test]
fn an_exponential_queue_has_its_textbook_latency() {
    // M/M/1: the time in the system is exponential, with a mean of 1 / (100 - 50) seconds.
    let total = unguarded("duration = '600s'", "distribution = 'exponential'", "rate = '50/s'");
    assert_near(number(&total, "p50_ms"), 20.0 * 2_f64.ln(), 0.04);
    assert_near(number(&total, "p99_ms"), 20.0 * 100_f64.ln(), 0.1);
    assert_near(number(&total, "goodput_percent"), 50.0, 0.03);
}

#[test]
fn a_backend_with_no_queue_loses_what_erlang_says() {
    // One worker at a load of 1 is busy for half of the arrivals, whatever the distribution.
    let total = unguarded("duration = '200s'", "queue_limit = 0\nspread = 1", "rate = '100/s'");
    assert_near(share(&total, "failed"), 0.5, 0.03);
}

#[test]
fn under_overload_a_fifo_queue_serves_only_the_dead_and_a_lifo_queue_does_not() {
    let top = "duration = '60s'\nmeasure_from = '10s'";
    assert_eq!(share(&unguarded(top, CONSTANT, "rate = '200/s'"), "timed_out"), 1.0);
    assert_near(share(&unguarded(top, "queue_order = 'LIFO'", "rate = '200/s'"), "succeeded"), 0.5, 0.04);
}

#[test]
fn abandoned_work_stays_in_the_queue_until_it_is_served() {
    let traffic = "pulses = { rate = '1000/s', lasts = '1s' }";
    let queued = Folder::with(&scenario("duration = '15s'", CONSTANT, traffic)).series("1s", "queued");
    assert_near(queued[0], 900.0, 0.1);
    assert_eq!(queued[1] - queued[6], 500.0);
    assert_eq!(queued[14], 0.0);
}

#[test]
fn a_long_queue_slows_the_backend_up_to_its_limit() {
    let backend = format!("{CONSTANT}\nslowdown = 1\nmax_slowdown = 5");
    let traffic = "pulses = { rate = '1000/s', lasts = '1s' }";
    let queued = Folder::with(&scenario("duration = '9s'", &backend, traffic)).series("1s", "queued");
    assert_eq!(queued[2] - queued[7], 100.0);
}

#[test]
fn demand_follows_steps_ramps_and_pulses() {
    let traffic = "rate = '1000/s'\n\
        changes = [{ at = '1s', rate = '0/s' }, { at = '2s', rate = '8000/s', ramp = '4s' }]\n\
        pulses = { at = '2s', rate = '10000/s', lasts = '200ms', every = '2s' }";
    let offered = Folder::with(&scenario("duration = '5s'", "", traffic)).series("1s", "offered_per_second");
    assert_eq!(offered.len(), 5);
    for (value, expected) in offered.into_iter().zip([1000.0, 0.0, 3000.0, 3000.0, 7000.0]) {
        assert_near(value, expected, 0.1);
    }
}

#[test]
fn changes_and_stalls_move_the_capacity() {
    let backend = format!(
        "{CONSTANT}\nchanges = [{{ at = '1s', workers = 2 }}, {{ at = '3s', service_time = '20ms' }}]\n\
         stalls = [{{ at = '2s', lasts = '400ms', every = '2s' }}, {{ at = '2.2s', lasts = '300ms' }}]\n\
         [callers]\ndeadline = '1min'"
    );
    let folder = Folder::with(&scenario("duration = '5s'", &backend, "rate = '1000/s'"));
    let served = folder.series("1s", "succeeded_per_second");
    assert_eq!(served.len(), 5);
    for (value, expected) in served.into_iter().zip([100.0, 200.0, 100.0, 100.0, 60.0]) {
        assert_near(value, expected, 0.03);
    }
}

#[test]
fn a_request_fails_only_if_all_its_tries_do() {
    let total = unguarded("duration = '900s'", "errors = '50%'\n[callers]\nretries = 2", "rate = '10/s'");
    assert_near(share(&total, "failed"), 0.125, 0.1);
}

#[test]
fn the_fixed_rate_is_the_capacity_shared_among_replicas() {
    let folder = Folder::with(&scenario("duration = '30s'\nreplicas = 4", CONSTANT, "rate = '400/s'"));
    assert_near(share(&folder.run("fixed")["total"], "rejected"), 0.75, 0.03);
}

#[test]
fn the_counter_caps_normal_work_at_twice_the_workers() {
    let total =
        &Folder::with(&scenario("duration = '10s'", CONSTANT, "rate = '900/s'")).run("counter")["total"];
    assert_near(number(total, "p99_ms"), 20.0, 0.02);
}

#[test]
fn callers_who_wait_are_delayed_until_their_patience_ends() {
    for limiter in ["counter", "fixed"] {
        let run = |wait: &str| {
            let traffic = format!("pulses = {{ rate = '1000/s', lasts = '1s' }}\nwait = '{wait}'");
            Folder::with(&scenario("duration = '1s'", CONSTANT, &traffic)).run(limiter)["total"].clone()
        };
        let patient = run("20s");
        assert_eq!(share(&patient, "succeeded"), 1.0);
        assert_near(number(&patient, "wait_p99_ms"), 9000.0, 0.12);
        let hasty = run("4s");
        assert_near(share(&hasty, "rejected"), 0.5, 0.15);
        assert!(number(&hasty, "wait_p99_ms") <= 4001.0);
    }
}

#[test]
fn class_settings_hold_for_each_member_and_a_charged_cost_spends_them() {
    let admitted = |traffic: &str| {
        let text = scenario("duration = '100s'", "", &format!("rate = '200/s'\n{traffic}"));
        let text = text.replace("'normal'", "'normal'\nmin_rate = '4/s'\nmax_rate = '4/s'\nburst = 4");
        number(&Folder::with(&text).run("default")["total"], "succeeded")
    };
    assert_near(admitted("count = 5"), 2000.0, 0.03);
    assert_near(admitted("count = 5\nskew = 10"), 420.0, 0.05);
    assert_near(admitted("cost = 2\ncharge_cost = true"), 200.0, 0.03);
}
