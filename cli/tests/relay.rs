//! The relay without brokers. `scripts/relay-drill` tests it with them.

use std::collections::HashSet;
use std::io::Write;
use std::net::TcpListener;
use std::process::{Command, Output};

use async_nats::HeaderMap;
use lapin::types::AMQPValue;
use tidegate::Priority;
use tidegate_cli::relay::config::Config;
use tidegate_cli::relay::event::{Event, message_id};
use tidegate_cli::relay::subject::{Pattern, consumer_name};

const SMALLEST: &str = r#"[nats]
url = "nats://log"
stream = "EVENTS"
[rabbitmq]
url = "amqp://broker"
[[routes]]
subjects = ["orders.>"]
priority = "critical"
exchange = "events"
[queues.orders]
max_depth = 150
"#;

/// RabbitMQ's default.
const FRAME_BYTES: usize = 131_072;

fn parsed(text: &str) -> Config {
    Config::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

fn pattern(text: &str) -> Pattern {
    text.parse().unwrap()
}

/// These names are positions in users' logs. A change here replays every event.
#[test]
fn consumer_names_never_change() {
    assert_eq!(parsed(SMALLEST).nats.consumer_prefix, "tidegate");
    for (subject, name) in [
        ("orders.confirmed", "tidegate_orders_confirmed"),
        ("Orders.v2.sign-up", "tidegate_Orders_v2_sign-up"),
        ("orders.sign_up", "tidegate_orders_sign=5Fup"),
        ("a=b/c.é", "tidegate_a=3Db=2Fc_=C3=A9"),
    ] {
        assert_eq!(consumer_name("tidegate", subject), name);
    }
    let longest_in_full = "x".repeat(246);
    assert_eq!(consumer_name("tidegate", &longest_in_full), format!("tidegate_{longest_in_full}"));
    assert_eq!(
        consumer_name("tidegate", &"x".repeat(247)),
        format!("tidegate_{}==4406FBF748A5AC1F", "x".repeat(228))
    );
}

#[test]
fn different_subjects_and_prefixes_never_share_a_consumer() {
    let mut subjects = vec![String::new()];
    for _ in 0..5 {
        let longer =
            subjects.iter().flat_map(|start| ".-_=5F".chars().map(move |end| format!("{start}{end}")));
        subjects = longer.chain(subjects.iter().cloned()).collect::<HashSet<_>>().into_iter().collect();
    }
    subjects.extend((0..100).map(|ending| format!("{}{ending}", "é".repeat(120))));
    let mut names = HashSet::new();
    for prefix in ["a", "a-", "a5"] {
        for subject in &subjects {
            let name = consumer_name(prefix, subject);
            assert!(name.len() <= 255 && !name.contains(['.', '/']), "{name}");
            assert!(names.insert(name), "{prefix} and {subject}");
        }
    }
}

#[test]
fn patterns_match_as_in_nats() {
    let overlap = |one, other| !pattern(one).shared_subjects(&pattern(other)).is_empty();
    for (text, subject, expected) in [
        ("a.b", "a.b", true),
        ("a.b", "a.b.c", false),
        ("a.b", "a", false),
        ("a.b", "A.b", false),
        ("a.*", "a.b", true),
        ("a.*", "a.b.c", false),
        ("a.>", "a.b.c", true),
        ("a.>", "a", false),
        ("*.b", "a.b", true),
    ] {
        assert_eq!(pattern(text).matches(subject), expected, "{text} on {subject}");
        assert_eq!(overlap(text, subject), expected, "{text} on {subject}");
    }
    assert!(overlap("a.b.c", "a.>") && overlap("a.*", "*.b") && overlap("*.>", ">"));
    assert!(!overlap("a", "a.>") && !overlap("a.*", "b.*") && !overlap("a.*", "a.*.>"));
}

#[test]
fn the_most_specific_route_wins_in_any_order() {
    let route = |subject, priority| {
        format!("[[routes]]\nsubjects = ['{subject}']\npriority = '{priority}'\nexchange = ''\n")
    };
    let mut routes =
        [route("a.>", "bulk"), route("a.*", "normal"), route("a.b", "Critical"), route("*.c", "bulk")];
    for _ in 0..routes.len() {
        routes.rotate_left(1);
        let config = parsed(&format!("{SMALLEST}{}", routes.concat()));
        let priorities =
            ["a.b", "a.c", "a.b.c", "b.b"].map(|subject| Some(config.routes.find(subject)?.priority));
        assert_eq!(
            priorities,
            [Some(Priority::Critical), Some(Priority::Normal), Some(Priority::Bulk), None]
        );
    }
}

#[test]
fn a_bad_config_is_refused_with_its_line_and_cause() {
    let long = format!("exchange = '{}'", "x".repeat(256));
    for (from, to, line, cause) in [
        (
            "[nats]",
            "version = 3\nnew = 1\n[nats]",
            1,
            "3 is not supported; this release reads version 1 or 2",
        ),
        ("nats://log", "http://log", 2, "nats.url"),
        ("nats://log", "", 2, "nats.url"),
        ("EVENTS", "EVENTS.all", 3, "nats.stream"),
        ("stream", "steam", 3, "stream"),
        ("[rabbitmq]", "ack_wait = '10ms'\n[rabbitmq]", 4, "between 1s and 1h"),
        ("[rabbitmq]", "consumer_prefix = 'a_b'\n[rabbitmq]", 4, "letters, digits and hyphens"),
        ("[rabbitmq]", "tls.ca_file = 'ca.pem'\n[rabbitmq]", 4, "tls://"),
        ("amqp://broker", "broker:5672", 5, "rabbitmq.url"),
        ("amqp://broker\"", "amqps://broker\"\ntls.cert_file = 'a'", 6, "go together"),
        ("[[routes]]", "[queues.q]\nmax_depth = 0\n[[routes]]", 7, "max_depth"),
        ("[[routes]]", "[queues.q]\nmax_depth = -1\n[[routes]]", 7, "max_depth"),
        ("[\"orders.>\"]", "[]", 7, "at least one"),
        ("orders.>", "orders.>.paid", 7, "goes on after"),
        ("orders.>", "orders.#", 7, "`>` in NATS"),
        ("orders.>", "orders*", 7, "not a whole part"),
        ("orders.>", "orders..paid", 7, "empty part"),
        ("\"orders.>\"", "'a', 'a'", 7, "has a route already"),
        ("critical", "urgent", 8, "urgent"),
        ("exchange = \"events\"", &long, 9, "255 bytes"),
        ("\"events\"", "''\nburst = 0", 10, "burst"),
        ("\"events\"", "''\nmin_rate = '9/s'\nmax_rate = '1/s'", 10, "min_rate"),
    ] {
        let error = Config::parse(&SMALLEST.replacen(from, to, 1)).err().expect(to);
        assert!(error.line() == Some(line) && error.to_string().contains(cause), "{to}: {error}");
    }
}

#[test]
fn a_credential_in_the_config_is_refused_and_not_repeated() {
    for (from, to) in [
        ("nats://log", "nats://me:hunter2@log"),
        ("nats://log", "nats://log, hunter2@other"),
        ("amqp://broker", "amqp://me:hunter2@broker"),
        ("amqp://broker", "wrong://me:hunter2@broker"),
        ("[rabbitmq]", "[rabbitmq]\npassword = 'hunter2'"),
    ] {
        let error = Config::parse(&SMALLEST.replace(from, to)).err().expect(to).to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_trailing_slash_means_the_default_virtual_host() {
    for (url, vhost) in [("amqp://broker/", "/"), ("amqp://broker/%2f", "/"), ("amqp://broker/shop", "shop")]
    {
        assert_eq!(parsed(&SMALLEST.replace("amqp://broker", url)).rabbitmq.uri.vhost, vhost);
    }
}

fn event(headers: &[(&str, &str)]) -> Event {
    let mut map = HeaderMap::new();
    headers.iter().for_each(|&(name, value)| map.append(name, value));
    let id = message_id(Some(&map), "EVENTS", 7);
    Event { id, body: "".into(), headers: Some(map), reply: "ack".into(), delivery: 1, backlog: 0 }
}

#[test]
fn headers_and_the_id_become_amqp_properties() {
    let headers =
        [("Nats-Msg-Id", "a1"), ("content-type", "text/plain"), ("Tag", "x"), ("Tag", "y"), ("BCC", "z")];
    let properties = event(&headers).properties(&"orders.paid".into(), FRAME_BYTES).unwrap();
    assert_eq!(*properties.message_id(), Some("a1".into()));
    assert_eq!(*properties.kind(), Some("orders.paid".into()));
    assert_eq!(*properties.content_type(), Some("text/plain".into()));
    assert_eq!(*properties.delivery_mode(), Some(2));
    let table = properties.headers().as_ref().unwrap().inner();
    let text = |value: &str| AMQPValue::LongString(value.into());
    assert_eq!(table["Tag"], AMQPValue::FieldArray(vec![text("x"), text("y")].into()));
    assert_eq!(table["Nats-BCC"], text("z"));
    assert_eq!(table.len(), 4);
}

#[test]
fn what_amqp_cannot_carry_is_no_panic() {
    let long = "x".repeat(256);
    assert_eq!(event(&[]).id.as_str(), "EVENTS:7");
    assert_eq!(event(&[("Nats-Msg-Id", &long)]).id.as_str(), "EVENTS:7");
    assert_eq!(
        *event(&[("Content-Type", &long)]).properties(&"a".into(), FRAME_BYTES).unwrap().content_type(),
        None
    );
    assert!(event(&[(&long, "")]).properties(&"a".into(), FRAME_BYTES).unwrap_err().contains("256 bytes"));
}

#[test]
fn headers_that_would_overflow_a_frame_are_refused() {
    let half = "x".repeat(FRAME_BYTES / 2);
    let properties = |headers: &[(&str, &str)]| event(headers).properties(&"a".into(), FRAME_BYTES);
    assert!(properties(&[("One", &half)]).is_ok());
    for headers in [vec![("One", &*half), ("Two", &half)], vec![("Same", &*half); 2], vec![("A", ""); 30_000]]
    {
        assert!(properties(&headers).unwrap_err().contains("has room for"));
    }
}

fn relay(config: &str, flags: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(config.as_bytes()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.arg("relay").args(flags).arg("--config").arg(file.path());
    command.env_clear().envs(variables.iter().copied()).output().unwrap()
}

#[test]
fn the_example_config_passes_the_check() {
    let output = relay(include_str!("../relay.toml"), &["--check"], &[]);
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(
        printed.contains("route campaigns.>: bulk, exchange \"events\", routing key \"campaign\""),
        "{printed}"
    );
}

#[test]
fn the_latency_target_is_a_second_unless_it_is_set() {
    for (engine, target) in [("", "1s"), ("[engine]\nlatency_target = '250ms'", "250ms")] {
        let output = relay(&format!("{SMALLEST}\n{engine}"), &["--check"], &[]);
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains(&format!("latency target for confirms: {target}\n")), "{output:?}");
    }
}

#[test]
fn a_server_that_is_not_nats_is_named_and_no_credential_is() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let config =
        SMALLEST.replace("//log", &format!("//{address}")).replace("//broker", &format!("//{address}"));
    for (variable, cause) in [
        ("TIDEGATE_NATS_TOKEN", format!("cannot connect to NATS at nats://{address}")),
        ("TIDEGATE_NATS_CREDS", "TIDEGATE_NATS_CREDS is not the path".into()),
        ("TIDEGATE_RABBITMQ_PASSWORD", "TIDEGATE_RABBITMQ_USER is not".into()),
    ] {
        let output = relay(&config, &[], &[(variable, "hunter2")]);
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2));
        assert!(error.contains(&cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_files_of_earlier_releases_open_whole_and_without_a_warning() {
    let second = include_str!("relay_files/second_release.toml");
    for text in [
        include_str!("relay_files/first_release.toml"),
        second,
        &second.replace("\"unique\"", "\"sequence\""),
    ] {
        let output = relay(text, &["--check"], &[]);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            r#"from nats://127.0.0.1:4222: stream "EVENTS", consumers tidegate_*, ack_wait 30s
to amqp://127.0.0.1:5672: virtual host "/"
latency target for confirms: 1s
queue "notifications": max_depth 150
route campaigns.>: bulk, exchange "events", routing key "campaign"
route orders.confirmed: critical, exchange "events", the subject as routing key
route orders.*: normal, exchange "events", the subject as routing key
route payments.>: critical, exchange "events", the subject as routing key
route shipping.>: normal, exchange "events", the subject as routing key
"#
        );
    }
}

#[test]
fn a_file_of_version_1_with_no_queues_opens_and_its_unprotected_route_is_named() {
    let first = include_str!("relay_files/first_release.toml");
    for released in [first, include_str!("relay_files/second_release.toml")] {
        let whole = String::from_utf8(relay(released, &["--check"], &[]).stdout).unwrap();
        let bare = released.replace("[queues.notifications]\nmax_depth = 150", "");
        for version in ["version = 1", ""] {
            let output = relay(&bare.replace("version = 1", version), &["--check"], &[]);
            let is_named = String::from_utf8_lossy(&output.stderr).contains("nothing keeps `campaigns.>`");
            assert!(output.status.success() && is_named, "{output:?}");
            let printed = String::from_utf8(output.stdout).unwrap();
            assert_eq!(printed, whole.replace("queue \"notifications\": max_depth 150\n", ""));
        }
    }
}

#[test]
fn a_queue_that_a_route_names_is_watched_and_any_other_needs_a_choice() {
    const BROKERS: &str = "nats = { url = 'nats://log', stream = 'S' }\nrabbitmq.url = 'amqp://broker'";
    for (subject, rest, watched, needs_a_choice) in [
        ("a.>", "exchange = ''\nrouting_key = 'mail'", vec![("mail", 1000)], false),
        ("a.b", "exchange = ''", vec![("a.b", 1000)], false),
        ("a.b", "exchange = ''\n[queues.'a.b']\nmax_depth = 5", vec![("a.b", 5)], false),
        ("a.b", "exchange = ''\n[queues.q]\nmax_depth = 5", vec![("a.b", 1000), ("q", 5)], false),
        ("a.b", "exchange = ''\n[queues]", vec![], false),
        ("a.b", "exchange = 'events'\n[queues]", vec![], false),
        ("a.b", "exchange = 'events'", vec![], true),
        ("a.*", "exchange = ''", vec![], true),
        ("a.*', 'b.c", "exchange = ''", vec![("b.c", 1000)], true),
    ] {
        let text = format!("{BROKERS}\n[[routes]]\nsubjects = ['{subject}']\npriority = 'bulk'\n{rest}");
        let config = parsed(&format!("version = 1\n{text}"));
        let queues = Vec::from_iter(config.queues.iter().map(|(name, depth)| (name.as_str(), *depth)));
        assert_eq!((queues, config.warning.is_some()), (watched, needs_a_choice), "{text}");
        match Config::parse(&format!("version = 2\n{text}")) {
            Ok(latest) => assert!(!needs_a_choice && latest.queues == config.queues, "{text}"),
            Err(error) => assert!(needs_a_choice && error.to_string().contains("empty [queues]"), "{error}"),
        }
    }
}

#[test]
fn a_tls_file_that_does_not_exist_fails_the_check() {
    for (plain, encrypted) in [("nats://log\"", "tls://log\""), ("amqp://broker\"", "amqps://broker\"")] {
        for files in ["ca_file = 'absent.pem'", "cert_file = 'absent.pem', key_file = 'absent.pem'"] {
            let config = SMALLEST.replace(plain, &format!("{encrypted}\ntls = {{ {files} }}"));
            let output = relay(&config, &["--check"], &[]);
            let is_named = String::from_utf8_lossy(&output.stderr).contains("absent.pem");
            assert!(output.status.code() == Some(2) && is_named, "{config}: {output:?}");
        }
    }
}

#[test]
fn a_pem_file_that_the_nats_client_cannot_read_fails_the_check() {
    const PEM: &str = "-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----\r\n";
    let marked = format!("\u{feff}{PEM}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (PEM.as_bytes(), None),
        (&utf16, Some("is UTF-16")),
        (marked.as_bytes(), Some("byte order mark")),
        (b"0 not PEM", Some("not a PEM file")),
    ] {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        let tls = format!("tls://log\"\ntls.ca_file = '{}'", file.path().display());
        let output = relay(&SMALLEST.replace("nats://log\"", &tls), &["--check"], &[]);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(cause.map_or(output.status.success(), |cause| error.contains(cause)), "{error}");
    }
}
