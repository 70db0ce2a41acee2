//! Recorded arrivals as demand.

use crate::{Folder, assert_near, number, scenario};

const CONSTANT: &str = "distribution = 'constant'";

#[test]
fn traces_stay_lined_up_in_any_order_and_set_the_duration() {
    let traffic = "trace = 'a.csv'\n[classes.z]\npriority = 'bulk'\n[traffic.z]\ntrace = 'b.csv'";
    let folder = Folder::with(&scenario("trace_speed = 10", "", traffic))
        .and("a.csv", "time\n2024-05-01 10:00:25\n2024-05-01 10:00:11\n2024-05-01 10:00:12\n")
        .and("b.csv", "time\n2024-05-01 10:00:00\n");
    assert_eq!(folder.series("1s", "offered_per_second"), [0.0, 1.0, 2.0, 0.0, 1.0, 0.0]);
}

#[test]
fn the_cost_column_scales_the_service_time() {
    let slowest = |unit: &str| {
        let traffic = format!("trace = 't.csv'\ncost_column = 'bytes'\n{unit}");
        let folder =
            Folder::with(&scenario("", CONSTANT, &traffic)).and("t.csv", "time,bytes\n0,100\n1,300\n");
        number(&folder.run("none")["total"], "p99_ms")
    };
    assert_near(slowest(""), 15.0, 0.01);
    assert_near(slowest("cost_unit = 100"), 30.0, 0.01);
}

#[test]
fn a_trace_is_found_beside_its_scenario() {
    let folder =
        Folder::new().and("in/s.toml", &scenario("", "", "trace = 't.csv'")).and("in/t.csv", "time\n0\n1\n");
    folder.succeed("in/s.toml --plot p.svg");
    assert!(folder.read("p.svg").contains("<polyline"));
}

#[test]
fn a_duration_that_cuts_a_trace_short_is_pointed_out() {
    let folder =
        Folder::with(&scenario("duration = '5s'", "", "trace = 't.csv'")).and("t.csv", "time\n0\n60\n");
    let output = folder.sim("s.toml");
    assert!(output.status == 0 && output.stderr.contains("t.csv runs until 60s"), "{}", output.stderr);
}

#[test]
fn a_trace_that_cannot_be_used_is_refused_with_the_cause() {
    let text = scenario("", "", "trace = 't.csv'\ncost_column = 'size'");
    Folder::with(&text).assert_refused("s.toml", &["cannot read the trace t.csv"]);
    Folder::with(&text).and("t.csv/inside", "").assert_refused("s.toml", &["regular file"]);
    for (csv, cause) in [
        ("time,size\n1,1\n2,1\nsoon,1\n", "line 4"),
        ("time,size\n1,0\n2,0\n", "is zero"),
        ("time,size\n2020-01-01 00:00:00,1\n2021-01-01 00:00:00,1\n", "trace_speed"),
    ] {
        Folder::with(&text).and("t.csv", csv).assert_refused("s.toml", &[cause]);
    }
}
