//! `--log`: from a log to a table and a plot.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::{Folder, assert_near, number, share};

const CONFIG: &str = "
[engine]
shadow = true
[classes]
pay = { priority = 'critical' }
browse = { priority = 'bulk', shadow = true }
unused = { priority = 'normal' }
[[rules]]
route = '/health'
exempt = true
[[rules]]
route = '/pay'
method = 'POST'
class = 'pay'
[[rules]]
class = 'browse'
";

/// 200 requests a second for 20 s, which take 40 ms on average.
fn nginx(request: impl Fn(u32) -> String) -> String {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let line = |index: u32| {
        let (second, took) = (index / 200, random.random_range(0.02..0.06));
        let request = request(index);
        format!(
            "203.0.113.5 - - [21/Feb/2024:15:30:{second:02} +0000] \"{request} HTTP/1.1\" 200 5 \"-\" \"-\" {took:.3}\n"
        )
    };
    (0..4000).map(line).collect()
}

fn shop() -> Folder {
    let request = |index: u32| match index % 10 {
        0 => "POST /pay".to_owned(),
        1 => "GET /health".to_owned(),
        2 => format!(
            "GET /blog/post-{}{}",
            char::from(b'a' + (index % 23) as u8),
            char::from(b'a' + (index % 19) as u8)
        ),
        _ => format!("GET /items/{index}?token=secret"),
    };
    Folder::new().and("a.log", &nginx(request)).and("t.toml", CONFIG)
}

fn forecast(folder: &Folder, flags: &str) -> Value {
    folder.succeed(&format!("--log a.log --json{flags}")).parse().unwrap()
}

fn classes(run: &Value) -> Vec<(&str, u64)> {
    let classes = run["classes"].as_array().unwrap().iter();
    classes.map(|class| (class["class"].as_str().unwrap(), class["offered"].as_u64().unwrap())).collect()
}

#[test]
fn the_recorded_load_passes_and_the_busiest_routes_are_the_classes() {
    let answer = forecast(&shop(), "");
    assert_eq!(answer["log"]["requests"], 4000);
    assert_near(number(&answer["assumed"], "service_time_ms"), 40.0, 0.02);
    assert_near(number(&answer["assumed"], "workers"), 16.0, 0.1);
    let run = &answer["cases"][0]["runs"][1];
    assert_eq!(run["limiter"], "tidegate");
    assert_eq!(
        classes(run),
        [("/blog/{id}", 400), ("/items/{id}", 2800), ("/pay", 400), ("(no class)", 400)]
    );
    assert!(share(&run["total"], "rejected") < 0.01, "{run}");
    assert_near(number(&run["total"], "p50_ms"), 40.0, 0.1);
}

#[test]
fn a_configs_rules_give_the_classes_and_its_priorities_decide_what_survives() {
    let answer = forecast(&shop(), " --config t.toml --workers 18");
    let notes = answer["assumed"]["notes"].to_string();
    assert!(
        notes.contains("Shadow mode is left out") && notes.contains("no request in the log: unused"),
        "{notes}"
    );
    assert_eq!(
        classes(&answer["cases"][0]["runs"][1]),
        [("pay", 400), ("browse", 3200), ("(no class)", 400)]
    );

    let five_times = &answer["cases"][2];
    let (without, with) = (&five_times["runs"][0]["classes"], &five_times["runs"][1]["classes"]);
    assert_eq!(with[0]["offered"], 2000);
    assert!(share(&without[0], "succeeded") < 0.2 && share(&with[0], "succeeded") > 0.95, "{five_times}");
    assert!(share(&with[1], "rejected") > 0.5 && with[2]["rejected"] == 0, "{five_times}");

    let halved = &answer["cases"][4];
    assert!(
        halved["workers"] == 9 && number(&halved["runs"][0]["total"], "goodput_percent") > 80.0,
        "{halved}"
    );
}

#[test]
fn of_several_engines_one_is_forecast() {
    let config = CONFIG.replace("'critical'", "'critical', engine = 'bank', max_rate = '5/s'")
        + "[engines.bank]\nshadow = true\n";
    let folder = shop().and("t.toml", &config);
    folder.assert_refused("--log a.log --config t.toml", &["--engine", "bank, default"]);
    folder.assert_refused("--log a.log --config t.toml --engine bnak", &["\"bank\""]);
    let answer = forecast(&folder, " --config t.toml --engine bank");
    let (run, notes) = (&answer["cases"][0]["runs"][1], answer["assumed"]["notes"].to_string());
    assert_eq!(classes(run), [("pay", 400), ("(no class)", 400)]);
    assert!(share(&run["classes"][0], "rejected") > 0.6, "{run}");
    assert!(notes.contains("other engines: 3200"), "{notes}");
}

#[test]
fn the_printed_config_gives_the_same_forecast() {
    let folder = shop();
    let config = folder.succeed("--log a.log --print");
    let folder = folder.and("printed.toml", &config);
    assert_eq!(forecast(&folder, "")["cases"], forecast(&folder, " --config printed.toml")["cases"]);
}

#[test]
fn flags_replace_what_is_assumed() {
    let answer = forecast(&shop(), " --workers 50 --service-time 100ms --deadline 3s");
    assert_eq!(answer["assumed"]["capacity_per_second"], 500.0);
    assert_near(number(&answer["cases"][0]["runs"][0]["total"], "p50_ms"), 100.0, 0.1);
    assert_eq!(answer["cases"][3]["runs"][0]["total"]["p99_ms"], 3000.0);
    assert!(!answer["assumed"]["notes"].to_string().contains("guess"));
}

#[test]
fn the_table_and_the_plot_say_what_was_assumed_and_keep_the_logs_secrets() {
    let paths = [
        "/a?secret",
        "/b/198.51.100.7",
        "/c/ann@secret.example",
        "/<secret>",
        "/d;secret=1",
        "/=secret\\x22",
    ];
    let log = nginx(|index| format!("GET http://secret.example{}", paths[index as usize % paths.len()]));
    let folder = Folder::new().and("a.log", &(log + "secret \"cut"));
    let table = folder.succeed("--log a.log --plot p.svg");
    for said in [
        "nginx or Apache",
        "4000 requests in",
        "line 4001",
        "cannot tell the capacity",
        "--workers",
        "[[rules]]",
    ] {
        assert!(table.contains(said), "{said}: {table}");
    }
    let (svg, csv) = (folder.read("p.svg"), folder.succeed("--log a.log --csv"));
    assert!(
        ["tidegate", "capacity", "refused", "(normal)", "10x the load"].iter().all(|text| svg.contains(text))
    );
    assert!(csv.starts_with("case,limiter,") && csv.contains("\nhalf the workers,tidegate,"));
    for output in [table, svg, csv] {
        assert!(output.contains("/b/{id}"));
        assert!(
            ["secret", "203.0.113", "198.51"].iter().all(|private| !output.contains(private)),
            "{output}"
        );
    }
}

#[test]
fn tokens_and_names_in_paths_are_masked_and_routes_are_not() {
    let name = |index: u32| {
        format!("{}o{}a", char::from(b'a' + (index % 23) as u8), char::from(b'a' + (index % 19) as u8))
    };
    let log = nginx(|index| match index % 10 {
        0 => "POST /in/QzrTeaKoWuLimAbe".into(),
        1 => "GET /feed/kqzvhtwmbnxrpa/rss".into(),
        2 => "GET /Users/zoltan".into(),
        3 => "GET /to/zoltan.miller".into(),
        4 => "GET /blogs/zoltan/posts".into(),
        5 => format!("GET /blogs/{}/posts", name(index)),
        6 => "POST /shop.v1.Orders/CreateOrder".into(),
        _ => "GET /api/recommendations/index.html".into(),
    });
    let answer = forecast(&Folder::new().and("a.log", &log), "");
    let names: Vec<&str> = classes(&answer["cases"][0]["runs"][1]).into_iter().map(|class| class.0).collect();
    let expected = "/Users/{id} /api/recommendations/index.html /blogs/{id}/posts /feed/{id}/rss /in/{id} \
                    /shop.v1.Orders/CreateOrder /to/{id}";
    assert_eq!(names.join(" "), expected);
    assert!(!answer.to_string().contains("zoltan"));
}

#[test]
fn the_starter_config_only_watches_spares_health_checks_and_splits_methods_by_their_cost() {
    let requests = ["GET,/,1", "POST,/,170", "GET,/,1", "GET,/a,20", "PUT,/a,30", "GET,/healthz,1"];
    let rows = (0..600).map(|index| format!("{index}.5,{}\n", requests[index % requests.len()]));
    let folder =
        Folder::new().and("a.log", &format!("time,method,path,duration_ms\n{}", String::from_iter(rows)));
    let answer = forecast(&folder, "");
    let expected = [("/", 200), ("/a", 200), ("POST /", 100), ("(no class)", 100)];
    assert_eq!(classes(&answer["cases"][0]["runs"][1]), expected);
    let config: toml::Table = answer["config"].as_str().unwrap().parse().unwrap();
    assert_eq!(config["engine"]["shadow"], true.into());
}

#[test]
fn long_polls_with_an_untimed_rule_hold_no_worker() {
    let request = |index: u32| if index.is_multiple_of(40) { "/poll,30000" } else { "/a,80" };
    let rows = (0..2400).map(|index| format!("{}.{:03},{}\n", index / 40, index % 40 * 25, request(index)));
    let rules = "[classes.web]\npriority = 'normal'\n[[rules]]\nroute = '/poll'\nclass = 'web'\nuntimed = true\n\
                 [[rules]]\nclass = 'web'";
    let folder = Folder::new()
        .and("a.log", &format!("time,path,duration_ms\n{}", String::from_iter(rows)))
        .and("t.toml", rules);
    let answer = forecast(&folder, " --config t.toml --workers 12");
    let runs = answer["cases"][0]["runs"].as_array().unwrap();
    assert_eq!(classes(&runs[1]), [("web", 2340), ("web (untimed)", 60)]);
    assert!(runs.iter().all(|run| run["total"]["succeeded"] == 2400), "{runs:?}");
    assert_near(number(&runs[1]["classes"][1], "p50_ms"), 30_000.0, 0.02);
    assert_eq!(answer["misfits"].to_string(), "[]");
    assert!(forecast(&folder, " --workers 12")["misfits"].to_string().contains("`untimed` rule"));
}

#[test]
fn a_logs_keys_protect_quiet_tenants_where_a_rule_asks_for_it() {
    let request = |index: u32| {
        if index.is_multiple_of(20) { format!("/quiet,q{}", index % 7) } else { "/noisy,n".into() }
    };
    let rows =
        (0..4000).map(|index| format!("{}.{:03},{},40\n", index / 200, index % 200 * 5, request(index)));
    let log = format!("time,path,x_tenant,duration_ms\n{}", String::from_iter(rows));
    let rules = "[classes.web]\npriority = 'normal'\n[[rules]]\nroute = '/quiet'\nclass = 'web'\nwait = '1s'\n\
                 key_header = 'x-tenant'\n[[rules]]\nclass = 'web'\nwait = '1001ms'\nkey_header = 'x-tenant'";
    let folder = Folder::new().and("a.log", &log).and("t.toml", rules);
    let quiet = |flags: &str| {
        let answer = forecast(&folder, &format!(" --config t.toml --workers 12{flags}"));
        let row = &answer["cases"][3]["runs"][1]["classes"][1];
        assert_eq!(row["class"], "web (wait 1s)");
        (share(row, "succeeded"), answer["assumed"]["notes"].to_string().contains("no keys"))
    };
    let (keyed, unkeyed) = (quiet(""), quiet(" --key-column none"));
    assert!(keyed.0 > 0.85 && !keyed.1 && unkeyed.1, "{keyed:?} {unkeyed:?}");
    assert!(unkeyed.0 < 0.4, "{keyed:?} {unkeyed:?}");
}

#[test]
fn a_log_of_months_is_cut_to_its_busiest_day() {
    let log = "time\n2024-01-01 10:00:00\n2024-03-01 10:00:00\n2024-03-01 10:00:09\n";
    let answer = forecast(&Folder::new().and("a.log", log), "");
    assert!(answer["log"]["requests"] == 3 && answer["cases"][0]["runs"][1]["total"]["offered"] == 2);
    assert!(answer["assumed"]["notes"].to_string().contains("are replayed: 2 requests"));
}

#[test]
fn what_cannot_give_a_forecast_is_refused_with_the_cause() {
    let folder = shop()
        .and("none.toml", "[classes.a]\npriority = 'bulk'\n[[rules]]\nexempt = true")
        .and("bad.toml", "[classes.a]\npriority = 1");
    folder.assert_refused("--log a.log --config none.toml", &["no rule in none.toml"]);
    folder.assert_refused("--log a.log --config bad.toml", &["bad.toml", "line 2"]);
    folder.assert_refused("--log a.log --service-time 1d", &["--service-time", "at most 1h"]);
    let folder = folder.and("many.csv", "time,requests\n1708529400,24000000\n1708529460,24000000\n");
    folder.assert_refused("--log many.csv", &["over 10000000 requests"]);
    folder.assert_refused("--log absent.log", &["absent.log"]);
    folder.assert_refused("flood --workers 3", &["--workers"]);
    folder.assert_refused("flood --time-unit ms", &["--time-unit"]);
    folder.assert_refused("flood --config t.toml", &["--config"]);
}
