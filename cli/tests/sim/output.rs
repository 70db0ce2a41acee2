//! The forms of output, and the exit status.

use std::process::Stdio;

use serde_json::Value;

use crate::{Folder, scenario};

fn overloaded(more: &str) -> String {
    scenario("duration = '5s'", "", &format!("rate = '300/s'\n{more}"))
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let folder = Folder::with(&scenario(
        "duration = '5s'\nreplicas = 2",
        "",
        "rate = '300/s'\nwait = '50ms'\nretries = 1",
    ));
    let run = |seed: u32| {
        let csv = folder.succeed(&format!("s.toml --compare --csv --plot p.svg --seed {seed}"));
        (csv, folder.read("p.svg"))
    };
    assert!(run(7) == run(7));
    assert!(run(7) != run(8));
}

#[test]
fn the_same_seed_gives_the_same_bytes_at_rates_where_the_engine_samples() {
    let text =
        scenario("duration = '300ms'", "", "rate = '500000/s'").replace("workers = 1", "workers = 4000");
    let folder = Folder::with(&text);
    assert!(folder.succeed("s.toml --csv") == folder.succeed("s.toml --csv"));
}

#[test]
fn a_comparison_offers_every_limiter_the_same_requests() {
    let folder =
        Folder::with(&overloaded("retries = 1\n[engine]\nshadow = true\n[variants.mine]\ntick = '1s'"));
    let report: Value = folder.succeed("s.toml --compare --json").parse().unwrap();
    let runs = report["runs"].as_array().unwrap();
    let names: Vec<&Value> = runs.iter().map(|run| &run["limiter"]).collect();
    assert_eq!(names, ["none", "fixed", "counter", "classic", "default", "configured", "mine"]);
    assert!(runs.iter().all(|run| run["total"]["offered"] == runs[0]["total"]["offered"]));
    assert_ne!(runs[4]["total"]["rejected"], 0);
    assert_eq!(runs[5]["total"], runs[0]["total"], "shadow mode admits everything");
}

#[test]
fn asking_for_a_series_changes_no_result() {
    let folder = Folder::with(&overloaded("wait = '100ms'"));
    assert_eq!(folder.succeed("s.toml --json"), folder.succeed("s.toml --json --plot p.svg --interval 7ms"));
}

#[test]
fn a_missed_expectation_gives_status_1_and_still_every_output() {
    let folder = Folder::with(&overloaded("[[expect]]\nmin_success = '99%'\nmax_rejected = '100%'"));
    let table = folder.sim("s.toml --plot p.svg");
    assert_eq!(table.status, 1);
    assert!(table.stdout.contains("MISSED  default, all, 0s to 5s: min_success 99%"), "{}", table.stdout);
    assert!(table.stdout.contains("met     default, all, 0s to 5s: max_rejected 100%"));
    assert!(folder.read("p.svg").trim_end().ends_with("</svg>"));

    let csv = folder.sim("s.toml --csv");
    assert!(csv.status == 1 && csv.stderr.contains("MISSED") && !csv.stdout.contains("MISSED"));
    let json = folder.sim("s.toml --json");
    assert!(json.status == 1 && json.stdout.parse::<Value>().unwrap()["passed"] == false);
}

#[test]
fn an_expectation_sees_its_own_window_and_misses_if_that_is_empty() {
    let expect = |window: &str| {
        let traffic =
            format!("pulses = {{ rate = '10/s', lasts = '2s' }}\n[[expect]]\n{window}\nmin_success = '100%'");
        Folder::with(&scenario("duration = '5s'", "", &traffic)).sim("s.toml")
    };
    assert_eq!(expect("until = '3s'").status, 0);
    let empty = expect("from = '3s'");
    assert!(empty.status == 1 && empty.stdout.contains("nothing to measure"));
}

#[test]
fn names_stay_text_in_every_output() {
    let text = scenario("duration = '1s'\ndescription = \"<script>\\u001b[2J\"", "", "rate = '10/s'");
    let folder = Folder::with(&text.replace(".web]", ".\"=<b>\\u001b\"]"));
    assert!(!folder.succeed("s.toml --plot p.svg").contains('\u{1b}'));
    let svg = folder.read("p.svg");
    assert!(svg.contains("&lt;script&gt;") && svg.contains("=&lt;b&gt;") && !svg.contains('\u{1b}'));
    assert!(folder.succeed("s.toml --csv").contains(",'=<b>\u{fffd},"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with(&overloaded(""));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        folder.command("s.toml --csv --interval 1ms").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
