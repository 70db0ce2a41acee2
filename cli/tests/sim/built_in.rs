//! The built-in scenarios. Their expectations are the regression tests of the control law.

use crate::Folder;

macro_rules! holds {
    ($($test:ident: $name:literal,)*) => {
        const TESTED: &[&str] = &[$($name),*];
        $(
            #[test]
            fn $test() {
                assert!(Folder::new().succeed($name).contains("\nmet "));
            }
        )*
    };
}

holds! {
    a_healthy_service_rejects_nothing: "healthy",
    critical_work_survives_a_flood: "flood",
    rates_follow_capacity_down_and_up: "halved",
    work_resumes_after_a_stall: "stall",
    an_outage_is_spared_and_recovered_from: "outage",
    a_backend_that_thrashes_is_kept_out_of_it: "thrashing",
    a_start_in_a_costly_flood_settles: "cold-start",
    slow_work_that_fits_is_admitted: "slow-work",
    errors_that_load_did_not_cause_shed_nothing: "background-errors",
    retries_do_not_defeat_the_limit: "retries",
    replicas_need_no_protocol: "replicas",
    a_small_class_is_not_starved_by_a_flood: "small-class",
    a_noisy_tenant_takes_only_what_the_others_leave: "noisy-tenant",
    a_backlog_drains_behind_critical_work: "backlog",
    the_table_protects_orders_where_equal_coefficients_do_not: "origin",
}

#[test]
fn every_scenario_file_is_listed_and_tested() {
    let list = Folder::new().succeed("--list");
    let mut listed: Vec<&str> = list.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(listed, TESTED);
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let mut names: Vec<String> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    names.sort();
    listed.sort();
    assert_eq!(names, listed);
}

#[test]
fn a_printed_scenario_runs_as_the_built_in_one() {
    let copy = Folder::with(&Folder::new().succeed("outage --print"));
    assert_eq!(copy.sim("s.toml --csv").stdout, copy.sim("outage --csv").stdout);
    assert!(copy.read("s.toml").contains("[backend]"));
}
