//! The forecast finds the workers behind a log that queued, and says when it cannot, or does not fit.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use serde_json::Value;

use crate::{Folder, assert_near, number};

/// A minute of requests of 40 ms on average, served in order. Their rate is `busy` for 3 s in each 15.
fn log(workers: usize, [quiet, busy]: [f64; 2], decimals: usize, status: fn(f64) -> u16) -> Folder {
    let (mut random, mut free) = (Xoshiro256PlusPlus::seed_from_u64(7), vec![0.0_f64; workers]);
    let (mut now, mut text) = (0.0, String::from("end_time,path,status,duration_ms\n"));
    while now < 60.0 {
        now += random.sample::<f64, _>(Exp1) / if now % 15.0 < 12.0 { quiet } else { busy };
        let worker = free.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
        *worker = worker.max(now) + random.random_range(0.01..0.07);
        let took = *worker - now;
        text += &format!("{:.decimals$},/a,{},{:.0}\n", 1.7e9 + *worker, status(took), 1e3 * took);
    }
    Folder::new().and("a.log", &text)
}

fn forecast(folder: &Folder, flags: &str) -> Value {
    folder.succeed(&format!("--log a.log --json{flags}")).parse().unwrap()
}

#[test]
fn busy_stretches_show_the_workers_and_their_queueing_is_not_counted_again() {
    for (workers, decimals) in [(1, 3), (6, 3), (6, 0)] {
        let capacity = 25.0 * workers as f64;
        let answer = forecast(&log(workers, [0.4 * capacity, 1.25 * capacity], decimals, |_| 200), "");
        let assumed = &answer["assumed"];
        assert_eq!(assumed["workers"], workers, "{assumed}");
        assert_near(number(assumed, "capacity_per_second"), capacity, 0.08);
        assert_eq!(answer["cases"][0]["runs"][0]["total"]["timed_out"], 0);
        assert_eq!(answer["misfits"].to_string(), "[]");
        let [low, high] = [0, 1].map(|end| {
            answer["cases"][2]["runs"][1]["total"]["succeeded_range_percent"][end].as_f64().unwrap()
        });
        assert!(high - low < 25.0, "{low} to {high}");
    }
}

#[test]
fn a_log_that_never_queued_gives_a_range() {
    let folder = log(500, [60.0, 190.0], 3, |_| 200);
    let answer = forecast(&folder, "");
    assert_near(number(&answer["assumed"], "service_time_ms"), 40.0, 0.02);
    let range = &answer["cases"][2]["runs"][0]["total"]["succeeded_range_percent"];
    assert!(range[0].as_f64() < Some(30.0) && range[1] == 100.0, "{range}");
    let table = folder.succeed("--log a.log");
    assert!(table.contains("cannot tell the capacity") && table.contains("-100%"), "{table}");
}

#[test]
fn a_log_written_behind_the_queue_shows_its_ceiling() {
    let (mut random, mut now, mut free) = (Xoshiro256PlusPlus::seed_from_u64(7), 0.0, 0.0_f64);
    let line = |_| {
        now += random.sample::<f64, _>(Exp1) / 50.0;
        let (start, took) = (free.max(now), random.random_range(0.004..0.016));
        free = start + took;
        format!("{start:.3},/a,{:.0}\n", 1e3 * took)
    };
    let log = format!("time,path,duration_ms\n{}", String::from_iter((0..1500).map(line)));
    let answer = forecast(&Folder::new().and("a.log", &log), "");
    assert_eq!(answer["assumed"]["workers"], 1, "{}", answer["assumed"]);
}

#[test]
fn a_lone_caller_of_a_service_whose_speed_varies_proves_one_worker_only() {
    let mut now = 0.0;
    let line = |index: u32| {
        let took = if index % 600 < 300 { 0.01 } else { 0.03 };
        now += took;
        format!("{:.3},/a,{took:.3}\n", now - took)
    };
    let log = format!("time,path,duration_s\n{}", String::from_iter((0..1200).map(line)));
    let answer = forecast(&Folder::new().and("a.log", &log), "");
    assert_eq!(answer["assumed"]["workers_range"][0], 1, "{}", answer["assumed"]);
}

#[test]
fn one_worker_that_was_always_busy_is_replayed_as_it_was() {
    let answer = forecast(&log(1, [22.0, 22.0], 3, |_| 200), " --workers 1");
    assert_near(number(&answer["assumed"], "service_time_ms"), 40.0, 0.03);
    assert_eq!(answer["cases"][0]["runs"][0]["total"]["timed_out"], 0);
    assert_eq!(answer["misfits"].to_string(), "[]");
}

#[test]
fn a_model_that_does_not_fit_is_named_before_any_table() {
    let healthy = log(500, [100.0, 200.0], 3, |_| 200);
    for (folder, flags, flag) in [
        (&healthy, " --workers 2", "--workers"),
        (&healthy, " --service-time 5ms", "--service-time"),
        (&healthy, " --deadline 50ms", "--deadline"),
        (&log(6, [60.0, 190.0], 3, |_| 200), " --workers 60", "--workers"),
        (&log(500, [50.0, 50.0], 3, |took| if took > 0.06 { 499 } else { 200 }), "", "--deadline"),
        (&log(500, [50.0, 50.0], 3, |took| if took < 0.02 { 503 } else { 200 }), "", "502 or 503"),
    ] {
        let table = folder.succeed(&format!("--log a.log{flags}"));
        let (before, _) = table.split_once("no limiter").unwrap();
        assert!(
            before.split_once("does not fit").is_some_and(|(_, why)| why.contains(flag)),
            "{flags}: {before}"
        );
    }
}
