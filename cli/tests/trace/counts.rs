//! Files with a row for each interval, and clocks that are too coarse for their requests.

use tidegate_cli::trace::{Command, Options};

use crate::{MOMENT, read, read_with, refusal, times};

/// A row every `step` seconds.
fn table(header: &str, step: u32, values: &[&str]) -> String {
    let rows = (0..).zip(values).map(|(row, value)| format!("{},{value}\n", MOMENT + f64::from(row * step)));
    format!("{header}\n{}", rows.collect::<String>())
}

#[track_caller]
fn requests_in_each(text: &str, step: f64, options: &Options) -> Vec<usize> {
    let (trace, _) = read_with(text, options).unwrap();
    let mut counts = Vec::new();
    for interval in times(&trace).into_iter().map(|time| ((time - MOMENT) / step) as usize) {
        counts.resize(interval + 1, 0);
        counts[interval] += 1;
    }
    counts
}

const VALUES: [&str; 5] = ["30", "0", "7", "200", "4"];
const COUNTS: [usize; 5] = [30, 0, 7, 200, 4];

#[test]
fn counts_become_requests_within_their_intervals() {
    for (header, step) in
        [("time,requests", 1), ("Time,RequestCount", 10), ("ts,count", 5), ("time,value", 300), ("", 60)]
    {
        let text = table(header, step, &VALUES);
        assert_eq!(requests_in_each(&text, step.into(), &Options::default()), COUNTS, "{header}");
        assert!(read(text).unwrap().notes[0].contains(&format!("interval of {step} s")));
    }
}

#[test]
fn rates_are_multiplied_by_their_interval_and_totals_are_differenced() {
    let options = Options::default();
    assert_eq!(
        requests_in_each(&table("time,req/s", 10, &["0.25", "0.35", "3"]), 10.0, &options),
        [3, 3, 30]
    );
    assert_eq!(requests_in_each(&table("time,requests/min", 30, &["10", "40"]), 30.0, &options), [5, 20]);
    let totals = table("time,http_requests_total", 10, &["500", "530", "530", "600"]);
    assert_eq!(requests_in_each(&totals, 10.0, &options), [0, 30, 0, 70]);
    let restarted = table("time,http_requests_total", 10, &["500", "510", "520", "530", "540", "550", "7"]);
    assert_eq!(requests_in_each(&restarted, 10.0, &options), [0, 10, 10, 10, 10, 10, 7]);
}

#[test]
fn intervals_without_a_row_stay_empty() {
    let text = format!("time,hits\n{},50\n{},50\n{},50\n", MOMENT, MOMENT + 10.0, MOMENT + 40.0);
    assert_eq!(requests_in_each(&text, 10.0, &Options::default()), [50, 50, 0, 0, 50]);
}

#[test]
fn locust_is_read_by_its_running_total() {
    let header = "Timestamp,User Count,Type,Name,Requests/s,Total Request Count";
    let rows = [(0, "Aggregated", 4), (1, "/a", 9), (1, "Aggregated", 14), (2, "Aggregated", 20)];
    let rows = rows.map(|(at, name, total)| format!("{},5,,{name},1.5,{total}\n", MOMENT + f64::from(at)));
    assert_eq!(
        requests_in_each(&format!("{header}\n{}", rows.concat()), 1.0, &Options::default()),
        [4, 10, 6]
    );
}

#[test]
fn a_column_that_may_be_a_count_or_a_cost_is_asked_about() {
    let unsure = table("time,value", 1, &VALUES);
    for text in [
        &unsure,
        &table("Time,checkout-api", 60, &VALUES),
        &table("time,value", 60, &["1.5", "2", "3", "1", "2"]),
        &table("time,value", 60, &["1 K", "2 K", "3 K", "1 K", "2 K"]),
        "time,count\n0.1,3\n0.15,2\n0.9,4\n",
        "time,hits\n1,3\n1,0\n2,4\n",
        &table("Time,sum(rate(http_requests_total{code=200}))", 15, &VALUES),
    ] {
        assert!(
            refusal(text).contains("--count-column 2") && refusal(text).contains("--count-column none"),
            "{text}"
        );
    }
    let in_scenario = Options { command: Command::Scenario, ..Options::default() };
    assert!(read_with(&unsure, &in_scenario).err().unwrap().contains("set count_column = \"2\""));

    let name = |name: &str| Some(name.to_owned());
    for (options, expected) in [
        (Options { count_column: name("2"), ..Options::default() }, COUNTS),
        (Options { rate_column: name("value"), ..Options::default() }, COUNTS),
        (Options { count_column: name("none"), ..Options::default() }, [1; 5]),
        (Options { cost_column: name("value"), ..Options::default() }, [1; 5]),
    ] {
        assert_eq!(requests_in_each(&unsure, 1.0, &options), expected);
    }
}

#[test]
fn a_column_that_describes_one_request_is_no_count() {
    for header in ["time,token_count", "time,bytes", "time,status"] {
        let trace = read(table(header, 60, &VALUES)).unwrap();
        assert!(trace.arrivals.len() == 5 && trace.notes[0].contains("each is read as one request"));
    }
}

#[test]
fn counts_that_cannot_be_used_are_refused() {
    assert!(refusal(table("time,requests", 60, &["1e12", "1"])).contains("over 50000000 requests"));
    assert!(refusal(table("time,requests", 60, &["", ""])).contains("no count"));
    assert!(refusal(table("time,requests", 60, &["5"])).contains("interval is unknown"));
    assert!(refusal(table("time,requests", 60, &["5", "-1"])).contains("line 3: cannot read the count"));
}

#[test]
fn requests_that_share_a_whole_second_or_minute_are_spread_over_it() {
    for (first, second, start, step) in
        [("15:30:05", "15:30:06", MOMENT, 1.0), ("15:30", "15:31", MOMENT - 5.0, 60.0)]
    {
        let text = format!("time\n{}", format!("2024-02-21 {first}\n2024-02-21 {second}\n").repeat(400));
        let trace = read(&text).unwrap();
        let mut quarters = [0; 8];
        times(&trace).iter().for_each(|time| quarters[((time - start) / step * 4.0) as usize] += 1);
        assert!(quarters.iter().all(|count| (70..130).contains(count)), "{quarters:?}");
        assert!(trace.notes[0].contains("spread"));

        let (exact, _) = read_with(&text, &Options { exact_times: true, ..Options::default() }).unwrap();
        assert!(exact.arrivals[399].seconds == start && exact.notes.is_empty());
    }
}
