//! Scenarios and command lines that are refused.

use crate::{Folder, scenario};

const TOP: &str = "duration = '10s'";
const RATE: &str = "rate = '10/s'";

#[track_caller]
fn refused(top: &str, backend: &str, traffic: &str, words: &[&str]) {
    Folder::with(&scenario(top, backend, traffic)).assert_refused("s.toml", words);
}

#[test]
fn a_wrong_key_unit_or_value_is_named_with_its_line() {
    for (backend, word) in [
        ("queue_limt = 5", "`queue_limit`"),
        ("queue_order = 'lifp'", "`lifo`"),
        ("errors = 0.5", "\"100%\""),
        ("errors = '101%'", "\"100%\""),
        ("spread = nan", "from 0 to 3"),
        ("queue_limit = -1", "whole number"),
        ("stalls = [{ at = '1s', lasts = '5 parsecs' }]", "unit"),
        ("stalls = [{ at = '1s', lasts = '0s' }]", "above zero"),
        ("stalls = [{ at = '8d', lasts = '1s' }]", "at most 7d"),
        ("stalls = [{ at = '1s', lasts = '2s', every = '1s' }]", "longer than `lasts`"),
        ("changes = [{ at = '2s' }]", "`workers`"),
        ("changes = [{ at = '2s', workers = 2 }, { at = '1s', workers = 1 }]", "in order"),
    ] {
        refused(TOP, backend, RATE, &["s.toml", "line 5", word]);
    }
}

#[test]
fn keys_that_do_not_fit_together_are_refused() {
    for (traffic, line, word) in [
        ("trace = 't.csv'", "line 8", "takes the place of `rate`"),
        ("cost_column = 'size'", "line 8", "need a `trace`"),
        (
            "changes = [{ at = '1s', rate = '1/s', ramp = '5s' }, { at = '2s', rate = '2/s' }]",
            "line 10",
            "6s",
        ),
        ("[traffic.wbe]\nrate = '1/s'", "line 10", "\"web\""),
        ("[variants.none]", "line 10", "other than"),
        ("[classes.x]\npriority = 'bulk'\nmin_rate = '9/s'\nmax_rate = '1/s'", "line 10", "_rate"),
        ("[engine]\nlaw = 'classic'", "line 10", "latency_target"),
        ("[[expect]]", "line 10", "needs a bound"),
        ("[[expect]]\nfrom = '10s'\nmax_p99 = '1s'", "line 10", "before the end"),
        ("[[expect]]\nfrom = '2s'\nuntil = '1s'\nmax_p99 = '1s'", "line 10", "later"),
        ("[[expect]]\nclass = 'wbe'\nmax_p99 = '1s'", "line 11", "\"web\""),
        ("[[expect]]\nlimiter = 'countre'\nmax_p99 = '1s'", "line 11", "\"counter\""),
    ] {
        refused(TOP, "", &format!("{RATE}\n{traffic}"), &[line, word]);
    }
    refused("", "", RATE, &["`duration` is needed"]);
    refused(TOP, "", "", &["line 8", "needs `rate`"]);
}

#[test]
fn version_1_is_read_and_a_later_one_is_refused_as_such() {
    Folder::with(&scenario(&format!("version = 1\n{TOP}"), "", RATE)).succeed("s.toml");
    refused(
        "a_new_key = 1\nversion = 2",
        "",
        RATE,
        &["line 2", "version: 2 is not supported", "reads version 1"],
    );
}

#[test]
fn a_scenario_with_every_key_of_earlier_releases_still_runs() {
    let trace = "at,size,hits,speed\n01/02/2024 10:00:00,3,5,2\n01/02/2024 10:00:01,4,6,2\n";
    let folder = Folder::with(include_str!("version_1.toml")).and("dates.csv", trace).and("ms.csv", "5\n9\n");
    assert_eq!(folder.succeed("s.toml --compare").matches("\nmet ").count(), 8);
}

#[test]
fn a_scenario_past_a_size_limit_is_refused_before_it_runs() {
    refused("duration = '7d'", "", "rate = '10000/s'", &["attempts", "1000000000"]);
    refused("duration = '1h'", "[callers]\ndeadline = '1h'", "rate = '10000/s'", &["open at once"]);
    refused("duration = '1h'\nreplicas = 100", "", "rate = '1/s'\ncount = 1000", &["clock steps"]);
    refused(TOP, "stalls = [{ at = '0s', lasts = '1ns', every = '2ns' }]", RATE, &["clock steps"]);
    refused(TOP, "", "rate = '1/s'\nwait = '7d'", &["clock steps"]);
    refused("duration = '1s'\nreplicas = 2", "", "rate = '1/s'\ncount = 100000", &["at most 100000"]);
    refused("duration = '1s'\nreplicas = 101", "", RATE, &["line 2", "1 to 100"]);
    Folder::new().assert_refused("flood --csv --interval 1us", &["--interval"]);
}

#[test]
fn a_wrong_command_line_says_what_would_work() {
    let folder = Folder::new();
    folder.assert_refused("flod", &["\"flood\"", "--list"]);
    folder.assert_refused("missing.toml", &["missing.toml"]);
    folder.assert_refused("flood --compare=non", &["\"none\""]);
    folder.assert_refused("flood --plot p.png", &[".svg"]);
    folder.assert_refused("flood --plot no/p.svg", &["folder"]);
}

#[test]
fn extreme_values_run_to_the_end() {
    for (top, backend, traffic) in [
        ("duration = '1ns'", "", "rate = '0/s'"),
        (TOP, "changes = [{ at = '0s', workers = 0 }]\nslowdown = 1000", RATE),
        (
            TOP,
            "stalls = [{ at = '0s', lasts = '7d' }]\n[callers]\ndeadline = '1ns'\nbackoff = '0s'\nretries = 10",
            RATE,
        ),
        (
            TOP,
            "spread = 3\nchanges = [{ at = '0s', service_time = '7d' }]",
            "rate = '10/s'\ncost = 1e6\ncharge_cost = true",
        ),
        (TOP, "", "rate = '1e-300/s'\ncost = 0\npulses = { rate = '10/s', lasts = '1ns', every = '2ns' }"),
    ] {
        tidegate_cli::sim::exercise(&scenario(top, backend, traffic)).unwrap();
    }
}
