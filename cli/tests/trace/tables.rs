//! CSV files with a row for each request.

use tidegate_cli::trace::{Command, DateOrder, Options};

use crate::{MOMENT, read_with, refusal, times};

#[track_caller]
fn assert_times(text: &str, expected: &[f64]) {
    let options = Options { command: Command::Scenario, ..Options::default() };
    let times = times(&read_with(text, &options).unwrap_or_else(|error| panic!("{text:?}: {error}")).0);
    let close =
        times.len() == expected.len() && times.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(close, "{text:?} gave {times:?}, not {expected:?}");
}

#[track_caller]
fn assert_refused(text: &str, line: u64, cause: &str) {
    let error = refusal(text);
    assert!(error.starts_with(&format!("line {line}: ")) && error.contains(cause), "{text:?}: {error}");
}

fn costs(text: &str, column: &str) -> Result<Vec<f64>, String> {
    let options = Options { cost_column: Some(column.into()), exact_times: true, ..Options::default() };
    Ok(read_with(text, &options)?.0.arrivals.iter().map(|arrival| arrival.cost).collect())
}

#[test]
fn every_spelling_of_a_moment_gives_the_same_time() {
    for spelling in [
        "2024-02-21 15:30:05.2500000",
        "2024-02-21T15:30:05.25Z",
        "2024-02-21t15:30:05,25z",
        "2024-02-21T17:30:05.25+02:00",
        "2024-02-21T16:30:05.25+01:00[Europe/Paris]",
        "2024-02-21 10:00:05.25-0530",
        "2024-02-21 16:30:05.25+01",
        "2024-02-21 15:30:05.25 +0000 UTC",
        "2024-02-21 17:30:05.25 UTC +02:00",
        "2024-02-21 07:30:05.25 PST",
        "2024/2/21 15:30:05.25",
        "20240221T153005.25Z",
        "20240221153005.25",
        "20240221_153005.25",
        "20240221-15:30:05.25",
        "21FEB2024:15:30:05.25",
        "2024-02-21 21:00:05.25 GMT+5:30",
        "21.02.2024 15:30:05,25",
        "21/02/24 15:30:05.25",
        "2/21/2024 3:30:05.25 PM",
        "2/21/2024, 3:30:05.25\u{202f}pm",
        "21-Feb-24 15:30:05.25",
        "February 21st, 2024 at 3:30:05.25 p.m.",
        "Wed, 21 Feb 2024 15:30:05.25 GMT",
        "Wed Feb 21 15:30:05.25 UTC 2024",
        "Wed Feb 21 2024 16:30:05.25 GMT+0100 (Central European Standard Time)",
        "[21/Feb/2024:15:30:05.25 +0000]",
        "1708529405.25",
        "1708529405,25",
        "1708529405250",
        "1,708,529,405,250",
        "1708529405250000",
        "1708529405250000000",
        "1.70852940525e9",
        "'1708529405250",
    ] {
        assert_times(&format!("timestamp,size\n\"{spelling}\",1\n"), &[MOMENT + 0.25]);
        assert_times(&format!("{spelling};1\n"), &[MOMENT + 0.25]);
        assert_times(&format!("time\n{spelling}\n"), &[MOMENT + 0.25]);
    }
}

#[test]
fn noon_and_midnight_on_a_twelve_hour_clock() {
    assert_times("1970-01-01 12:00:01 AM\n1970-01-01 12:00:01 PM\n", &[1.0, 43_201.0]);
}

#[test]
fn offsets_are_seconds_unless_a_unit_is_named() {
    assert_times("t\n0\n1.5\n-2\n", &[-2.0, 0.0, 1.5]);
    assert_times("offset_ms\n0\n1500\n", &[0.0, 1.5]);
    assert_times("id,Arrival time (µs)\n7,1500000\n", &[1.5]);
    assert_times("arrivalNanos\n1500000000\n200000000000\n", &[1.5, 200.0]);
    assert_times("offset_ns\n20240221153005\n", &[20_240.221_153_005]);
    assert_times("time\n250ms\n1.5 s\n2min\n", &[0.25, 1.5, 120.0]);
    assert_times("time\n00:00:01.5\n01:00:00\n", &[1.5, 3600.0]);
    assert_times("time\n15:46.7\n", &[946.7]);
}

#[test]
fn any_usual_separator_and_line_ending() {
    for separator in [",", ", ", ";", "\t", "|", " | ", " ", "   "] {
        for ending in ["\n", "\r\n", "\r"] {
            let rows = "2024-02-21 15:30:05~7\n\n2024-02-21 15:30:06~8";
            for (text, column) in [(format!("TimeStamp~Size\n{rows}"), "size"), (rows.to_string(), "2")] {
                let text = text.replace('~', separator).replace('\n', ending);
                assert_times(&text, &[MOMENT, MOMENT + 1.0]);
                assert_eq!(costs(&text, column), Ok(vec![7.0, 8.0]), "{text:?}");
            }
        }
    }
    assert_times("1 374\n2 396\n", &[1.0, 2.0]);
}

#[test]
fn titles_comments_and_blank_rows_are_skipped() {
    for text in [
        "Request times\n\ntime,size\n1,5\n2,5\n",
        "Requests,,\nExported,2024-02-21,\n,,\ntime,size,\n1,5,\n,,\n2,5,\n",
        "Requests\n2024-02-21\ntime,size\n1,5\n2,5\n",
        "sep=;\ntime;size\n1;5\n2;5\n",
        "Requests, by time, all hosts\nSecond title, too\ntime;size\n1,0;5\n2,0;5\n",
        "# from the gateway\ntime,size\n1,5\n# restart\n2,5\n",
        "```csv\ntime,size\n1,5\n2,5\n```\n",
        "time,size\n,-\n1,5\n2,5\n",
        "offset,size\nms,tokens\n1000,5\n2000,5\n",
        "# time,size\n1,5\n2,5\n",
        "Requests\n1,5,x\n2,5,y\n",
        "time,size\n1,5\ntime,size\n2,5\n",
        "time,note\n1,\"two\nlines\"\n2,\n",
    ] {
        assert_times(text, &[1.0, 2.0]);
    }
}

#[test]
fn the_time_column_is_found_by_name_or_by_its_cells() {
    assert_times("id,response_time,start_time,end_time\n1,2,3,4\n", &[3.0]);
    assert_times(",TIME\n0,5\n1,6\n", &[5.0, 6.0]);
    assert_times("Nr;Zeitpunkt\n1;21.02.2024 15:30:05\n", &[MOMENT]);
    assert_times("7,1708529405\n", &[MOMENT]);
    assert_times("Date,Time,Size\n2024-02-21,15:30:05,1\n", &[MOMENT]);
    assert_refused("a,b\n1,2\n", 1, "Name one, and only one, \"timestamp\"");
    assert_refused("time,time\n1,2\n", 1, "Name one, and only one, \"timestamp\"");

    let options = Options { time_column: Some("B".into()), ..Options::default() };
    assert_eq!(times(&read_with("a,b\n1,2\n", &options).unwrap().0), [2.0]);
}

#[test]
fn rows_out_of_order_are_sorted_with_their_costs() {
    assert_eq!(costs("time,cost\n3,30\n1,10\n2,20\n1,11\n", "cost"), Ok(vec![10.0, 11.0, 20.0, 30.0]));
}

#[test]
fn an_ambiguous_date_is_settled_by_a_later_row_or_the_header() {
    let (february_1, january_2, day) = (1_706_745_600.0, 1_704_153_600.0, 86_400.0);
    assert_times("time\n01/02/2024 00:00\n13/02/2024 00:00\n", &[february_1, february_1 + 12.0 * day]);
    assert_times("time\n01/02/2024 00:00\n01/13/2024 00:00\n", &[january_2, january_2 + 11.0 * day]);
    assert_times("time (dd/mm/yyyy)\n01/02/2024 00:00\n", &[february_1]);
    assert_times("time (mm/dd/yyyy)\n01/02/2024 00:00\n", &[january_2]);
    let options = Options { date_order: Some(DateOrder::MonthFirst), ..Options::default() };
    assert_eq!(times(&read_with("01/02/2024 00:00\n", &options).unwrap().0), [january_2]);
    assert!(refusal("01/02/2024 00:00\n").contains("--date-order"));
    assert_refused("time\n02/02/2024 00:00\n01/02/2024 00:00\n", 3, "time (dd/mm/yyyy)");
    let in_doubt = format!("time\n{}", "01/02/2024 00:00\n".repeat(2_000));
    let trace = read_with(in_doubt + "01/13/2024 00:00\n", &Options::default()).unwrap().0;
    assert!(times(&trace)[..2_000].iter().all(|time| (0.0..60.0).contains(&(time - january_2))));
    assert_refused("time\n13/02/2024 00:00\n02/14/2024 00:00\n", 3, "order");
}

#[test]
fn a_spreadsheets_day_number_is_never_taken_for_seconds() {
    assert_refused("time\n45343.5\n", 2, "time (days)");
    assert_times("time (days)\n45343.5\n", &[1_708_516_800.0]);
    assert_times("date\n45343.5\n", &[1_708_516_800.0]);
    assert_times("time (s)\n45343.5\n", &[45_343.5]);
}

#[test]
fn decimal_commas_and_thousands_are_told_apart() {
    assert_times("time\n0,5\n1,250\n", &[0.5, 1.25]);
    assert_times("time,size\n1.250,1\n", &[1.25]);
    assert_eq!(costs("time;cost\n1;4.808\n2,5;1.234,5\n", "cost"), Ok(vec![4808.0, 1234.5]));
    assert_eq!(costs("time,cost\n1,\"4,808\"\n2.5,1 234\n", "cost"), Ok(vec![4808.0, 1234.0]));
    assert_refused("time;size\n1,250;1\n", 2, "1234 or as 1.2340");
}

#[test]
fn an_unreadable_row_names_its_file_and_line() {
    for ending in ["\n", "\r\n", "\r"] {
        assert_refused(
            &"Title\n\ntime,note\n1,\"a\nb\"\n\n\nsoon,c\n2,d".replace('\n', ending),
            8,
            "\"soon\"",
        );
    }
    for (text, line, cause) in [
        ("time,size\nsoon,big\n1,2\n", 2, "\"soon\""),
        ("time\nsoon\n", 2, "\"soon\""),
        ("soon,1\n2,1\n3,1\n", 1, "\"soon\""),
        ("1,1\nsoon,big\n3,1\n", 2, "\"soon\""),
        ("time,size\n1,1\n,1\n", 3, "\"\""),
        ("time\n1\nNaN\n", 3, "\"NaN\""),
        ("time\n1\n#VALUE!\n", 3, "#VALUE!"),
        ("time\n1e300\n", 2, "9999"),
        ("time\n2023-02-29 10:00:00\n", 2, "no such date"),
        ("time\n2024-02-21 25:00:00\n", 2, "no such time"),
        ("time\n2024-02-21 10:00:00 IST\n", 2, "time zone"),
        ("time\n2024-02-21 10:00:00 Europe/Paris\n", 2, "time zone"),
        ("time\n2024-02-21 3:00:00 +01:00 PM\n", 2, "expected a date"),
        ("time\nFeb 21 10:00:00\n", 2, "expected a date"),
        ("time\n24-02-21 10:00:00\n", 2, "four"),
        ("time\n10:30\n", 2, "minutes and seconds"),
        ("time\n23:59:59\n00:00:01\n", 3, "Add the full date"),
        ("time\n1.70853E+12\n", 2, "rounded"),
        ("time\n1708529405\n1708529405000\n", 3, "unit"),
        ("time\n2024-02-21 10:00:00\n12\n", 3, "offset"),
        ("time,size\n1,2\n3,5,2\n4,2\n", 3, "3 cells"),
        ("time,note\n1,a\n2,\"open\n3,b\n", 3, "never closed"),
        ("time,note\n1,\"a\"\n2,\"cut\n3,\"b\"\n4,\"c\"\n", 3, "cut short"),
        ("\"time\",\"note\"\n\"1\",\"cut\n\"2\",\"b\"\n", 2, "cut short"),
        ("time,note\n1,\"cut\n2,\"cut\n3,c\n", 2, "cut short"),
        ("time\n1\n\u{1b}[2J\n", 3, "\\u{1b}[2J"),
    ] {
        assert_refused(text, line, cause);
    }
}

#[test]
fn a_bad_cost_or_cost_column_is_named() {
    assert!(costs("time,cost\n1,-2\n", "cost").unwrap_err().contains("line 2: cannot read the cost \"-2\""));
    assert!(costs("time,cost\n1,2\n", "size").unwrap_err().contains("The columns are \"time\", \"cost\""));
}

#[test]
fn a_bare_date_among_times_is_midnight_only_near_midnight() {
    assert_times("time\n2024-02-21 23:59:59\n2024-02-22\n", &[1_708_559_999.0, 1_708_560_000.0]);
    assert_refused("time\n2024-02-21 15:30:05\n2024-02-21", 3, "no time of day");
}
