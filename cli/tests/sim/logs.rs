//! Logs that are easy to misread. Each has 40 requests that reached the service, and took 50 ms.

use serde_json::Value;

use crate::{Folder, assert_near, number};

const NGINX: &str = r#"192.0.2.7 - - [21/Feb/2024:15:30:SS +0000] "GET /a HTTP/1.1" 200 5 "-" "-" 0.050"#;
const ENVOY: &str = r#"[AT] "GET /a HTTP/1.1" 200 - 0 5 50 50 "-" "-" "-" "shop" "192.0.2.9:80""#;
const JSON: &str = r#"{"time":"AT","path":"/a","status":200,"duration_ms":50}"#;

/// `lines` forty times, with `AT` for a time, `SS` for its seconds, and `NR` for a running number.
fn log(header: &str, lines: &[&str]) -> Folder {
    let lines = |second: u32| {
        let text =
            lines.join("\n").replace("AT", "2024-02-21T15:30:SS.500Z").replace("SS", &format!("{second:02}"));
        text.replace("NR", &(900 + second).to_string()) + "\n"
    };
    Folder::new().and("a.log", &(header.to_owned() + &String::from_iter((0..40).map(lines))))
}

#[track_caller]
fn assert_read(folder: &Folder, flags: &str, skipped: &str) {
    let answer: Value = folder.succeed(&format!("--log a.log --json{flags}")).parse().unwrap();
    let reasons = answer["log"]["skipped"].to_string();
    assert!(answer["log"]["requests"] == 40, "{}{}", folder.read("a.log"), answer["log"]);
    assert!(if skipped.is_empty() { reasons == "[]" } else { reasons.contains(skipped) }, "{reasons}");
    assert_near(number(&answer["assumed"], "service_time_ms"), 50.0, 0.001);
}

#[test]
fn a_second_line_for_one_request_is_left_out() {
    let started = r#"{"time":"AT","path":"/a","msg":"started"}"#;
    let failed = r#"{"time":"AT","path":"/a","msg":"failed","duration_ms":50}"#;
    assert_read(&log("", &[started, started, failed, JSON]), "", "end of a request");
    assert_read(&log("", &[started, failed]), "", "end of a request");
    let (sum, part) = ("17085294SS000,90,Pay,http://h/b", "17085294SS000,50,Pay-0,http://h/a");
    assert_read(&log("timeStamp,elapsed,label,URL\n", &[sum, part]), "", "the sum of the rows below");
}

#[test]
fn the_services_own_calls_are_left_out_and_a_gateways_are_not() {
    let (inbound, outbound) = (format!("{ENVOY} inbound|80||"), format!("{ENVOY} outbound|80||stock"));
    assert_read(&log("", &[&inbound, &outbound]), "", "the service made");
    assert_read(&log("", &[&outbound]), "", "");
    let client = JSON.replace('}', r#","span":{"otel.kind":"client"}}"#);
    assert_read(&log("", &[JSON, &client]), "", "the service made");
    let cluster = |name: &str| JSON.replace('}', &format!(r#","upstream_cluster":"{name}"}}"#));
    assert_read(
        &log("", &[&cluster("inbound|80||"), &cluster("outbound|80||stock")]),
        "",
        "the service made",
    );
}

#[test]
fn a_proxys_own_answers_are_left_out() {
    let alb =
        r#"h2 AT app/a 192.0.2.7:1 192.0.2.9:80 0.000 0.050 0.000 200 200 1 1 "GET http://h/a HTTP/1.1""#;
    let haproxy =
        r#"lb: 192.0.2.7:1 [21/Feb/2024:15:30:SS.500] web shop/a 0/0/0/50/50 200 5 - - "GET /a HTTP/1.1""#;
    let (nginx, json) =
        (format!("{NGINX} urt=\"0.049\""), JSON.replace('}', r#","upstream_addr":"192.0.2.9"}"#));
    for (served, from, to) in [
        (alb, "192.0.2.9:80 0.000 0.050 0.000", "- -1 -1 -1"),
        (haproxy, "shop/a 0/0/0/50/50", "web/<NOSRV> 0/-1/-1/-1/0"),
        (ENVOY, r#"50 50 "-" "-" "-" "shop" "192.0.2.9:80""#, r#"0 - "-" "-" "-" "shop" "-""#),
        (&nginx, "0.049", "-"),
        (&json, "192.0.2.9", ""),
    ] {
        assert_read(&log("", &[served, &served.replace(from, to)]), "", "answered by itself");
    }
}

#[test]
fn websockets_are_left_out_of_every_format() {
    assert_read(&log("", &[JSON, &JSON.replace("200", "101")]), "", "WebSocket");
    assert_read(&log("time,status,duration_ms\n", &["AT,200,50", "AT,101.0,90000"]), "", "WebSocket");
    let iis = ["2024-02-21 15:30:SS 200 50", "2024-02-21 15:30:SS 101 90000"];
    assert_read(&log("#Fields: date time sc-status time-taken\n", &iis), "", "WebSocket");
}

#[test]
fn a_column_is_used_only_if_its_values_fit() {
    assert_read(&log("request_time,path,duration_ms\n", &["AT,/a,50"]), "", "");
    assert_read(&log("time,request_time,took_ms\n", &["AT,17085294SS.5,50"]), "", "");
    assert_read(&log("time,path,RequestCount,duration_ms\n", &["2024-02-21 15:30:SS,/a,NR,50"]), "", "");
    let k6 = ["http_req_duration,17085294SS,50,Product", "http_reqs,17085294SS,1,http://h/a"];
    assert_read(&log("metric_name,timestamp,metric_value,url\n", &k6), "", "another metric");

    let rarely = |folder: Folder| {
        let text = folder.read("a.log").replacen('}', r#","request_time":0.9}"#, 1);
        folder.and("a.log", &text)
    };
    assert_read(&rarely(log("", &[JSON])), "", "");
    rarely(log("", &[&JSON.replace("duration_ms", "size")])).assert_refused("--log a.log", &["few requests"]);
    log("time,request_time\n", &["AT,50"]).assert_refused("--log a.log", &["--duration-unit"]);
}

#[test]
fn a_containers_wrapping_is_taken_off() {
    for line in [NGINX, JSON] {
        let docker = serde_json::json!({ "log": format!("{line}\n"), "stream": "stdout", "time": "AT" });
        assert_read(&log("", &[&docker.to_string()]), "", "");
        for prefix in ["web-1  | ", "shop_web_1  | AT ", "AT stdout F ", "[pod/web-5/app] ", "AT "] {
            assert_read(&log("", &[&format!("{prefix}{line}")]), "", "");
        }
    }
    assert_read(&log("host | time | duration_ms\n", &["web-1 | AT | 50"]), "", "");
}

#[test]
fn a_layout_that_is_not_known_is_refused_as_such_and_read_by_a_pattern() {
    for (line, pattern) in [
        (
            "[pid: 7] [Wed Feb 21 15:30:SS 2024] GET /a => 5 bytes in 50 msecs (HTTP/1.1 200)",
            r"\]\s\[(?<start>.*)\]\s(?<method>\w+)\s(?<path>\S+).*in\s(?<duration_ms>\d+).*\s(?<status>\d+)\)",
        ),
        (
            "time:AT\turi:/a\treqtime:0.050",
            r"time:(?<time>\S+)\turi:(?<path>\S+)\treqtime:(?<duration_s>\S+)",
        ),
        ("AT GET /a 50ms", r"^(?<time>2\S+).*\s(?<duration>\S+)"),
        (r#"{"ts":"AT","message":"GET /a 50ms"}"#, r#""(?<time>2[^"]+)".*\s(?<duration>\d+ms)"#),
    ] {
        log("the time of each request is logged from here on\n", &[line])
            .assert_refused("--log a.log", &["not known"]);
        log("", &[line]).assert_refused("--log a.log", &["layout of this log is not known", "--pattern"]);
        assert_read(&log("starting\n", &[line]), &format!(" --pattern {pattern}"), "does not match");
    }
    let messages = log("", &["web-1  | AT a worker has started"]);
    messages.assert_refused("--log a.log", &["no HTTP request"]);
    messages.assert_refused("--log a.log --pattern (?<time>x)", &["matches none"]);
    messages.assert_refused("--log a.log --pattern (?<time>.)(?<durration>.)", &["may have duration"]);
    let actix =
        r#"[AT INFO  actix_web::middleware::logger] 192.0.2.7 "GET /a HTTP/1.1" 200 5 "-" "-" 0.050000"#;
    assert_read(&log("", &[actix]), "", "");
}

#[test]
fn a_dashboards_rates_are_read_with_their_units() {
    for (cell, requests) in [("10.5 req/s", 420), ("30 req/min", 20), ("0.05K reqps", 2000)] {
        let folder = log("Time,checkout\n", &[&format!("2024-02-21 15:30:SS,{cell}")]);
        let answer: Value = folder.succeed("--log a.log --json").parse().unwrap();
        assert_eq!(answer["log"]["requests"], requests, "{cell}");
    }
    log("Time,a,b\n", &["AT,1 req/s,2 req/s"]).assert_refused("--log a.log", &["--rate-column"]);
}
