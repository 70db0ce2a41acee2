//! Any bytes as recorded traffic: a printable error, or finite arrivals in order, and then a forecast.

use tidegate_cli::trace::{self, Command, Options, Unit};

use crate::assert_printable;

pub fn check(input: &[u8]) {
    let name = |name: &str| Some(name.to_owned());
    // A file's length picks the settings, so that each reader is tried with and without them.
    let options = match input.len() % 5 {
        0 => Options { cost_column: name("cost"), command: Command::Scenario, ..Options::default() },
        1 => Options { time_column: name("1"), cost_column: name("2"), ..Options::default() },
        2 => Options {
            duration_unit: Some(Unit::Microseconds),
            time_unit: Some(Unit::Milliseconds),
            ..Options::default()
        },
        _ => Options::default(),
    };
    let options = Options { max_counted: Some(1000), ..options };
    let mut router = |_: &str, path: &str| {
        assert!(path.is_empty() || (path.starts_with('/') && !path.contains(['?', '#'])), "{path:?}");
        0
    };
    let trace = match trace::read(input, &options, &mut router) {
        Ok(trace) => trace,
        Err(error) => return assert_printable(&format!("{error:#}")),
    };
    trace.remarks().chain(trace.sources.iter().cloned()).for_each(|remark| assert_printable(&remark));
    assert!(!trace.arrivals.is_empty() && trace.arrivals.is_sorted_by_key(|arrival| arrival.seconds));
    for arrival in &trace.arrivals {
        assert!(
            arrival.seconds.is_finite() && arrival.cost.is_finite() && arrival.cost >= 0.0,
            "{arrival:?}"
        );
        assert!(arrival.took.is_nan() || arrival.took >= 0.0, "{arrival:?}");
    }
    // A forecast takes far longer than a read.
    if input.len() % 40 == 4 {
        match tidegate_cli::sim::exercise_log(input) {
            Ok(output) => assert_printable(&output.replace('\n', " ")),
            Err(error) => assert_printable(&format!("{error:#}")),
        }
    }
}
