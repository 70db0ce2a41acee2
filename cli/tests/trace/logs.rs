//! The logs of servers and load tools.

use tidegate_cli::trace::{Command, Options, Stamp, Unit};

use crate::{MOMENT, read, read_with, refusal, times};

const COMBINED: &str =
    r#"203.0.113.5 - ann [21/Feb/2024:16:30:05 +0100] "POST /pay?card=1 HTTP/1.1" 200 512 "-" "a \"b\" c""#;

/// One `POST /pay` that took 250 ms, and arrived this long after `MOMENT`.
#[track_caller]
fn assert_one_request(text: &str, format: &str, arrived: f64) {
    let (trace, requests) =
        read_with(text, &Options::default()).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!((trace.format, requests), (format, vec!["POST /pay".to_owned()]), "{text}");
    assert_eq!(trace.arrivals[0].took, 0.25, "{text}");
    assert!((trace.arrivals[0].seconds - MOMENT - arrived).abs() < 1e-5, "{text}: {:?}", trace.arrivals);
}

#[test]
fn nginx_logs_the_response_and_traefik_the_arrival() {
    for added in [
        "0.250",
        "\"0.250\"",
        "\"-\" uct=\"0.001\" rt=0.250",
        "431 0.250 [shop-80] [] 10.0.0.2:80 512 0.248 200",
    ] {
        assert_one_request(&format!("{COMBINED} {added}"), "nginx or Apache", -0.25);
    }
    assert_one_request(&format!("shop.example:443 {COMBINED} 0.250"), "nginx or Apache", -0.25);
    assert_one_request(
        &format!("{COMBINED} 17 \"shop@docker\" \"http://10.0.0.2\" 250ms"),
        "nginx or Apache",
        0.0,
    );
    let escaped = COMBINED.replace(" c\"", r#" c\\""#);
    assert_one_request(&format!("{escaped} 0.250"), "nginx or Apache", -0.25);
    let plain = read(COMBINED).unwrap();
    assert!(times(&plain) == [MOMENT] && plain.arrivals[0].took.is_nan());
}

#[test]
fn a_whole_number_after_the_common_format_is_asked_about() {
    let apache = format!("{COMBINED} 250000");
    assert!(refusal(&apache).contains("field 10") && refusal(&apache).contains("--duration-unit us"));
    let first = |options: Options| read_with(&apache, &options).unwrap().0.arrivals[0];
    let in_micros = Options { duration_unit: Some(Unit::Microseconds), ..Options::default() };
    assert_eq!((first(in_micros.clone()).took, first(in_micros.clone()).seconds), (0.25, MOMENT));
    assert_eq!(first(Options { time_is: Some(Stamp::Response), ..in_micros }).seconds, MOMENT - 0.25);
    assert!(first(Options { duration_column: Some("none".into()), ..Options::default() }).took.is_nan());
    assert!(first(Options { command: Command::Demo, ..Options::default() }).took.is_nan());
}

#[test]
fn a_user_agent_that_looks_like_a_duration_is_none() {
    let odd = COMBINED.replace("\"-\"", "\"9.000\"");
    let took = |added: &str| {
        read(format!("{odd}{added}\n{}", format!("{COMBINED}{added}\n").repeat(9))).unwrap().arrivals[0].took
    };
    assert!(took("").is_nan() && took(" 0.250") == 0.25);
}

#[test]
fn a_burst_on_each_minute_stays_within_its_second() {
    let minutes = ["16:30:00", "16:31:00"].map(|clock| format!("{}\n", COMBINED.replace("16:30:05", clock)));
    assert!(times(&read(minutes.concat().repeat(20)).unwrap()).iter().all(|time| time % 60.0 < 1.0));
}

#[test]
fn a_format_of_ones_own_is_read_as_a_table_if_the_user_says_so() {
    let line = "2024-02-21T15:30:05Z host \"POST /pay?a HTTP/1.1\" 200";
    assert!(refusal(line).contains("--time-column"));
    for options in [
        Options { time_column: Some("1".into()), ..Options::default() },
        Options { command: Command::Scenario, ..Options::default() },
    ] {
        let (trace, requests) = read_with(line, &options).unwrap();
        assert_eq!((times(&trace), requests), (vec![MOMENT], vec!["POST /pay".to_owned()]));
    }
}

#[test]
fn proxies_and_balancers() {
    let envoy = r#"[2024-02-21T15:30:05.500Z] "POST /pay HTTP/2" 200 -"#;
    assert_one_request(
        &format!(r#"{envoy} 12 512 250 248 "-" "curl" "id" "shop" "10.0.0.2:80""#),
        "Envoy",
        0.5,
    );
    assert_one_request(&format!(r#"{envoy} via_upstream - "-" 12 512 250 248 "-" "curl""#), "Envoy", 0.5);
    assert_one_request(
        "Feb 21 15:29:00 lb haproxy[1]: Proxy web started.\nFeb 21 15:30:06 lb haproxy[7]: 203.0.113.5:5100 \
         [21/Feb/2024:15:30:05.500] web~ shop/a 0/3/1/250/260 200 512 - - ---- 1/1/0/0/0 0/0 {a b} \
         \"POST https://shop.example/pay HTTP/2.0\"",
        "HAProxy",
        0.5,
    );
    assert_one_request(
        "h2 2024-02-21T15:30:05.500000Z app/shop/1a 203.0.113.5:2817 10.0.0.2:80 0.001 0.250 0.000 200 200 34 366 \
         \"POST https://shop.example:443/pay?a=/b HTTP/2.0\" \"curl\" - - arn \"Root=1\"",
        "AWS ALB",
        0.25,
    );
}

#[test]
fn iis_follows_each_fields_line() {
    let first = "#Software: IIS\n#Fields: date time cs-method cs-uri-stem time-taken\n2024-02-21 15:30:05 POST /pay 250\n";
    assert_one_request(first, "IIS (W3C)", -0.25);
    let text = format!(
        "{first}#Fields: date time time-taken cs-uri-stem\n2024-02-21 15:30:07 500 /b\n2024-02-21 15:3"
    );
    let (trace, requests) = read_with(text, &Options::default()).unwrap();
    assert_eq!((times(&trace), &*requests[1]), (vec![MOMENT - 0.25, MOMENT + 1.5], " /b"));
    assert_eq!(trace.skipped[0].first_line, 6);
}

#[test]
fn json_lines() {
    let caddy = r#"{"ts":1708529405.5,"msg":"handled request","request":{"method":"POST","uri":"\/pay?a"},"duration":0.25}"#;
    let noise = format!(
        "{{\"ts\":1708529400.1,\"msg\":\"serving\"}}\n{}",
        caddy.replace("handled request", "dial failed")
    );
    assert_one_request(&format!("{noise}\n{caddy}"), "Caddy", 0.25);
    for (format, arrived, fields) in [
        (
            "Envoy JSON",
            0.0,
            r#""start_time":"AT","method":"POST","path":"/pay","duration":250,"response_flags":"-""#,
        ),
        (
            "Traefik JSON",
            0.0,
            r#""StartUTC":"AT","time":"AT","RequestMethod":"POST","RequestPath":"/pay","Duration":250000000"#,
        ),
        ("JSON lines", -0.25, r#""time_iso8601":"AT","request":"POST /pay HTTP/1.1","request_time":"0.250""#),
        (
            "JSON lines",
            -0.25,
            r#""@timestamp":"AT","http":{"method":"POST","url":"http://h/pay"},"latency_ms":250"#,
        ),
        ("JSON lines", 0.0, r#""started_at":"AT","method":"POST","route":"/pay","latency":"0.25s""#),
    ] {
        assert_one_request(&format!("{{{}}}", fields.replace("AT", "2024-02-21T15:30:05Z")), format, arrived);
    }
}

#[test]
fn json_fields_can_be_named_and_units_are_asked_for() {
    let text = r#"{"a":1500,"b":"POST /pay","c":{"d":250}}"#;
    let name = |name: &str| Some(name.to_owned());
    let mut options = Options {
        time_column: name("a"),
        path_column: name("b"),
        duration_column: name("c.d"),
        ..Options::default()
    };
    assert!(read_with(text, &options).err().unwrap().contains("--duration-unit"));
    options.duration_unit = Some(Unit::Milliseconds);
    assert!(read_with(text, &options).err().unwrap().contains("--time-unit ms"));
    options.time_unit = Some(Unit::Milliseconds);
    let (trace, requests) = read_with(text, &options).unwrap();
    assert_eq!((times(&trace), requests), (vec![1.25], vec!["POST /pay".to_owned()]));

    let mooncake = r#"{"timestamp": 2500, "input_length": 7, "output_length": 5, "hash_ids": [0]}"#;
    assert_eq!(times(&read(mooncake).unwrap()), [2.5]);
}

#[test]
fn load_tools_count_each_request_once() {
    let metrics = ["http_reqs,1", "http_req_duration,250.000000", "http_req_blocked,3"];
    let rows = metrics.map(|metric| format!("{metric},1708529405,POST,https://shop.example/pay\n")).concat();
    assert_one_request(
        &format!("metric_name,metric_value,timestamp,method,url\nvus,1,1708529404,,\n{rows}"),
        "k6 CSV",
        -0.25,
    );

    let point = r#"{"metric":"http_req_duration","data":{"time":"2024-02-21T15:30:05Z","value":250,"tags":{"method":"POST","url":"http://h/pay"}}}"#;
    let declaration = r#"{"metric":"http_req_duration","data":{"type":"trend"}}"#;
    assert_one_request(
        &format!("{declaration}\n{}\n{point}", point.replace("_duration", "s")),
        "k6 JSON",
        -0.25,
    );

    let jmeter = "timeStamp,elapsed,label,URL,Latency\n1708529405500,250,Pay,http://h/pay,9\n1708529405500,250,Visit,null,0\n";
    let (trace, requests) = read_with(jmeter, &Options::default()).unwrap();
    assert_eq!((trace.format, times(&trace), trace.arrivals[0].took), ("JMeter", vec![MOMENT + 0.5], 0.25));
    assert_eq!(requests, [" /pay"]);

    assert_one_request("timestamp,method,path,duration_ms\n1708529405.5,POST,/pay#top,250\n", "CSV", 0.5);
}

#[test]
fn k6_output_that_lost_its_metric_names_is_refused() {
    let point =
        r#"{"type":"Point","data":{"time":"2024-02-21T15:30:05Z","value":1,"tags":{"url":"http://h/pay"}}}"#;
    let named = "http_reqs,1708529405,1,/pay\nhttp_req_duration,1708529405,250,/pay\n";
    let nameless = "timestamp,metric_value,url\n1708529405,1,/pay\n1708529405,250,/pay\n";
    for (text, missing) in [
        (nameless, "without metric_name"),
        (&format!("{point}\n{point}"), "without metric."),
        (named, "without metric_name"),
        (&format!("metric,timestamp,metric_value,url\n{named}"), "without metric_name"),
        (&format!("name,timestamp,value,url\n{named}"), "without metric_name"),
    ] {
        let error = refusal(text);
        assert!(error.contains("looks like k6") && error.contains(missing), "{text}: {error}");
    }
    assert!(refusal(nameless).contains("--count-column none"));
    let one_a_row = Options { count_column: Some("none".into()), ..Options::default() };
    assert_eq!(read_with(nameless, &one_a_row).unwrap().0.arrivals.len(), 2);
}

#[test]
fn lines_that_hold_no_request_are_counted_by_reason_and_take_no_other_with_them() {
    let lines = [
        COMBINED,
        &COMBINED[..60],
        COMBINED,
        "",
        &COMBINED.replace("POST /pay?card=1 HTTP/1.1", r"\x16\x03\x01"),
        &COMBINED.replace("POST /pay?card=1 HTTP/1.1", "-"),
        &COMBINED.replace("21/Feb", "31/Feb"),
        &COMBINED.replace(" 200 ", " 101 "),
        "nginx: reopening logs",
    ];
    let trace = read(lines.join("\n")).unwrap();
    assert_eq!(trace.arrivals.len(), 2);
    let skipped: Vec<(u64, u64)> =
        trace.skipped.iter().map(|skipped| (skipped.first_line, skipped.lines)).collect();
    assert_eq!(skipped, [(2, 1), (5, 2), (7, 1), (8, 1), (9, 1)]);
    assert_eq!(trace.skipped[0].to_string(), "Skipped line 2: cut short inside a quote.");

    let json = read("{\"ts\":1.5}\n{\"ts\":2.5,\"a\":\"cut\n{\"ts\":3.5}\n").unwrap();
    assert_eq!((times(&json), json.skipped[0].first_line), (vec![1.5, 3.5], 2));
}

#[test]
fn a_setting_that_a_format_has_no_use_for_is_refused() {
    let options = Options { path_column: Some("3".into()), ..Options::default() };
    assert!(read_with(COMBINED, &options).err().unwrap().contains("no column to choose"));
}
