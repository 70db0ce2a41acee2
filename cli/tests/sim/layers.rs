//! Simulated requests are treated as the layers treat real ones.

use serde_json::Value;

use crate::{Folder, assert_near, number, scenario, share};

const CONSTANT: &str = "distribution = 'constant'";

fn total(backend: &str, traffic: &str, limiter: &str) -> Value {
    Folder::with(&scenario("duration = '20s'", backend, traffic)).run(limiter)["total"].clone()
}

#[test]
fn requests_wait_for_one_of_the_engines_places_unless_they_say_not_to() {
    let run = |wait: &str| {
        total(CONSTANT, &format!("rate = '50/s'\n{wait}\n[engine]\nmax_in_flight = 1"), "configured")
    };
    let (waiting, hasty) = (run(""), run("wait = '0s'"));
    assert!(share(&waiting, "succeeded") > 0.99 && number(&waiting, "wait_p99_ms") > 10.0, "{waiting}");
    assert_near(number(&waiting, "p99_ms"), 10.0, 0.02);
    // Erlang's loss for one place at a load of a half.
    assert_near(share(&hasty, "rejected"), 1.0 / 3.0, 0.15);
}

#[test]
fn the_engines_rate_is_not_passed() {
    let total = total(CONSTANT, "rate = '80/s'\n[engine]\nmax_rate = '20/s'", "configured");
    assert_near(number(&total, "succeeded"), 400.0, 0.1);
}

#[test]
fn a_caller_gives_up_by_one_deadline_for_the_wait_and_the_work() {
    let traffic = "pulses = { rate = '2000/s', lasts = '10ms', every = '1s' }\n[callers]\ndeadline = '55ms'\n\
                   [engine]\nmax_in_flight = 1";
    let total = total(CONSTANT, traffic, "configured");
    assert!(number(&total, "wait_p99_ms") <= 55.0 && number(&total, "timed_out") > 0.0, "{total}");
    // Of each burst, those that start within 55 ms of its end.
    assert!((40.0..=20.0 * 7.0).contains(&number(&total, "succeeded")), "{total}");
}

#[test]
fn the_series_shows_the_mode_the_limit_and_who_waits() {
    let folder = Folder::with(&scenario("duration = '5s'", "", "rate = '300/s'"));
    let text = folder.succeed("s.toml --csv");
    assert!(text.lines().next().unwrap().ends_with(",queued,mode,limit,waiting"));
    let is_held = |line: &str| line.rsplit(',').take(3).all(|cell| !["", "0"].contains(&cell));
    assert!(text.lines().skip(1).any(is_held), "{}", text.lines().last().unwrap());
}

#[test]
fn untimed_requests_hold_no_worker_and_have_no_deadline() {
    let total = total(CONSTANT, "rate = '50/s'\ncost = 500\nuntimed = true", "default");
    assert_eq!(share(&total, "succeeded"), 1.0);
    assert_near(number(&total, "p50_ms"), 5000.0, 0.02);
}

#[test]
fn a_backend_that_cancels_serves_some_of_a_flood() {
    // With exponential times, a worker that never idles finishes 100 a second, however many it drops midway.
    let total = total("distribution = 'exponential'\ncancels = true", "rate = '200/s'", "none");
    assert_near(share(&total, "succeeded"), 0.52, 0.1);
}
