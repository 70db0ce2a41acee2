//! Keys, and tables that share a class.

use serde_json::Value;

use crate::{Folder, number, scenario, share};

/// 800 requests a second of capacity, measured from 2 s after the floods begin.
fn run(tables: &str) -> Value {
    let head = "duration = '17s'\nmeasure_from = '7s'\n[backend]\nworkers = 20\nservice_time = '25ms'\n\
                [classes]\napi = { priority = 'normal' }\npay = { priority = 'critical' }\n";
    Folder::with(&format!("{head}{tables}")).run("default")
}

fn quiet(keys: u32) -> String {
    format!("[traffic.quiet]\nclass = 'api'\nkeys = {keys}\nrate = '400/s'\n")
}

fn flood(name: &str, keys: u32, rate: u32) -> String {
    format!(
        "[traffic.{name}]\nclass = 'api'\nkeys = {keys}\nchanges = [{{ at = '5s', rate = '{rate}/s' }}]\n"
    )
}

#[test]
fn quiet_keys_are_served_beside_noisy_ones() {
    for (noisy, others) in [(1, 20), (10, 20), (1, 1_000_000), (10, 1_000_000)] {
        let run = run(&(flood("noisy", noisy, 2400) + &quiet(others)));
        assert!(share(&run["classes"][1], "succeeded") >= 0.98, "{noisy} and {others} keys: {run}");
        assert!(number(&run["total"], "goodput_percent") >= 90.0, "{noisy} and {others} keys: {run}");
    }
}

#[test]
fn without_keys_the_tables_of_a_class_are_refused_alike() {
    let run = run(&(flood("noisy", 1, 2400) + &quiet(1)).replace("keys = 1\n", ""));
    let [noisy, quiet] = [0, 1].map(|table| share(&run["classes"][table], "succeeded"));
    assert!(quiet < 0.4 && (noisy - quiet).abs() < 0.05, "{run}");
}

#[test]
fn equal_keys_get_equal_shares_and_priority_still_comes_first() {
    let keys: String = (0..12).map(|key| flood(&format!("key{key}"), 1, 200)).collect();
    let run = run(&(keys + "[traffic.pay]\nrate = '200/s'"));
    let (pay, keys) = run["classes"].as_array().unwrap().split_first().unwrap();
    let served = || keys.iter().map(|key| number(key, "succeeded"));
    let jain = served().sum::<f64>().powi(2) / (12.0 * served().map(|count| count * count).sum::<f64>());
    assert!(jain >= 0.95 && share(pay, "succeeded") >= 0.99, "{jain}: {run}");
}

#[test]
fn keys_and_shared_classes_that_cannot_work_are_refused() {
    for (traffic, cause) in [
        ("keys = 5\nwait = '1s'\ncharge_cost = true", "cannot wait"),
        ("keys = 0", "from 1 to"),
        ("class = 'wbe'", "\"web\""),
        ("count = 2\n[traffic.other]\nclass = 'web'\nrate = '1/s'", "same `count`"),
    ] {
        let text = scenario("duration = '1s'", "", &format!("rate = '1/s'\n{traffic}"));
        Folder::with(&text).assert_refused("s.toml", &[cause]);
    }
}
