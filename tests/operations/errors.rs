use proptest::prelude::*;
use tidegate::config::{Config, ConfigError};

use crate::support::SMALLEST;

/// `extra` starts on line 3, inside `[classes.checkout]`.
#[track_caller]
fn refused(extra: &str, line: usize, words: &str) {
    let text = format!("{SMALLEST}{extra}");
    for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
        let error = text.parse::<Config>().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.line(), Some(line), "{error}");
    }
}

#[test]
fn an_unknown_key_gets_the_nearest_valid_one() {
    refused("max_rat = '5/s'", 3, "classes.checkout.max_rat: unknown field `max_rat`, expected one of");
    refused("max_rat = '5/s'", 3, "(did you mean `max_rate`?)");
    refused("minRate = '5/s'", 3, "did you mean `min_rate`?");
    refused("[engine]\ntarget = '5s'", 4, "did you mean `latency_target`?");
    refused("[class.b]\npriority = 'bulk'", 3, "did you mean `classes`?");
    refused("[[rules]]\nclass = 'checkout'\nmethods = ['GET']", 5, "did you mean `method`?");
    refused("zzz = 1", 3, "unknown field `zzz`, expected one of `priority`");
}

#[test]
fn a_wrong_value_names_its_key_and_what_is_accepted() {
    refused(
        "max_rate = 500",
        3,
        "classes.checkout.max_rate: invalid type: integer `500`, expected a rate with",
    );
    let error = "version = '1'".parse::<Config>().unwrap_err();
    assert!(error.to_string().ends_with("version: invalid type: string \"1\", expected i64"), "{error}");
    refused("burst = -1", 3, "classes.checkout.burst: invalid value: integer `-1`, expected u32");
    refused("[classes.b]\npriority = 'urgent'", 4, "critical");
    refused("[classes.b]\nburst = 1", 3, "classes.b: missing field `priority`");
    refused("[engine]\nlaw = 'clasic'", 4, "did you mean `classic`?");
    refused("[rules]\nclass = 'checkout'", 3, "[[double brackets]]");
}

#[test]
fn a_senseless_number_names_its_setting() {
    for value in ["0", "-1", "nan", "inf"] {
        for key in ["initial_rate", "min_rate", "max_rate"] {
            refused(&format!("{key} = '{value}/s'"), 3, &format!("classes.checkout.{key}: "));
        }
        refused(&format!("burst = {value}"), 3, "classes.checkout.burst: ");
        for key in ["tick", "latency_target"] {
            refused(&format!("[engine]\n{key} = '{value}s'"), 4, &format!("engine.{key}: "));
        }
        for key in ["percentile", "smoothing", "hysteresis"] {
            let table = format!("[engine]\nlaw = 'classic'\nlatency_target = '1s'\n{key} = {value}");
            refused(&table, 6, &format!("engine.{key}: "));
        }
        for row in
            [format!("increase = {value}, decrease = 0.5"), format!("increase = 1, decrease = {value}")]
        {
            refused(&format!("coefficients = {{ {row} }}"), 3, "classes.checkout.coefficients");
            refused(&format!("[engine.coefficients]\nBulk = {{ {row} }}"), 4, "engine.coefficients.");
        }
    }
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    refused("min_rate = '9/s'\nmax_rate = '5/s'", 3, "classes.checkout.min_rate: ");
    refused("[engine]\nlaw = 'classic'", 3, "engine: latency_target is not set");
    refused("[engine]\nsmoothing = 0.5", 4, "classic");
    refused("[classes.'a.b: c']\npriority = 'bulk'\nburst = 0", 5, "classes.\"a.b: c\".burst: ");
    refused("[classes.'']\npriority = 'bulk'", 3, "name");
}

#[test]
fn a_rule_that_could_never_apply_is_refused() {
    refused("[[rules]]\nclass = 'chekout'", 4, "no class \"chekout\" is defined (did you mean `checkout`?)");
    refused("[[rules]]\nroute = '/'", 3, "needs a `class`");
    let cases = [
        ("exempt = true", "not both"),
        ("method = 'PSOT'", "did you mean `POST`?"),
        ("method = []", "one or more"),
        ("route = 'users'", "start with `/`"),
        ("route = '/users/:id'", "`{name}`"),
        ("route = '/a/*/b'", "come last"),
        ("route = '/a*'", "whole segment"),
        ("route = '/a?b=1'", "only the path"),
        ("route = '/é'", "percent-encoded"),
        ("grpc_method = 'Get'", "needs a `grpc_service`"),
        ("grpc_service = '/a.B/Get'", "full name"),
        ("grpc_service = 'a.B'\nroute = '/'", "cannot be combined"),
    ];
    for (keys, words) in cases {
        let rule = format!("[[rules]]\nclass = 'checkout'\n{keys}");
        refused(&rule, 5, words);
        refused(&format!("[[rules]]\nroute = '/first'\nexempt = true\n{rule}"), 8, "rules[1].");
    }
    let hidden = "[[rules]]\nroute = '/a/*'\nexempt = true\n[[rules]]\nroute = '/a/{b}'\nclass = 'checkout'";
    refused(hidden, 6, "rules[1]: this rule is never reached");
}

#[test]
fn broken_toml_says_what_is_broken() {
    refused("priority = 'bulk'", 3, "duplicate key `priority`");
    refused("max_rate = \u{201c}5/s\u{201d}", 3, "U+201C");
    refused("max_rate = 5/s", 3, "quoted");
}

#[test]
fn a_later_format_is_reported_before_its_new_keys() {
    let error = format!("version = 2\n{SMALLEST}colour = 'red'").parse::<Config>().unwrap_err();
    assert!(error.to_string().starts_with("line 1, column 11: version: format version 2"), "{error}");
}

#[test]
fn an_empty_or_oversized_file_is_refused() {
    let message = |text: String| text.parse::<Config>().unwrap_err().to_string();
    assert!(message(String::new()).starts_with("no class is defined"));
    assert!(message("#".repeat(5 << 20)).contains("4 MiB"));
    assert!(
        message(format!("{SMALLEST}{}", "[[rules]]\nroute = '/'\nexempt = true\n".repeat(1_001)))
            .contains("limit is 1000")
    );
    assert!(message(format!("a = {}", "[".repeat(100_000))).contains("not valid TOML"));
    assert!(message(format!("{}a = 1", "a.".repeat(100_000))).contains("not valid TOML"));
}

#[test]
fn a_message_is_one_short_printable_line() {
    let text = format!("{SMALLEST}\"\\u001b[2J\\n{}\" = 1", "x".repeat(100_000));
    let message = text.parse::<Config>().unwrap_err().to_string();
    assert!(message.len() < 1_000 && !message.contains(char::is_control), "{message}");
    assert!(message.ends_with("`shadow`"), "{message}");
}

#[test]
fn any_span_gives_a_position() {
    for (start, expected) in [(0, "1, column 1"), (4, "2, column 1"), (5, "2, column 2"), (99, "2, column 3")]
    {
        assert_eq!(ConfigError::at("é\néa", start..0, "x").to_string(), format!("line {expected}: x"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_prints_as_itself(place: prop::sample::Index, cut in 0..4_usize, with in ".?") {
        let mut text = include_str!("fixtures/version_1.toml").to_owned();
        let start = place.index(text.len() - cut);
        text.replace_range(start..start + cut, &with);
        match text.parse::<Config>() {
            Ok(config) => prop_assert_eq!(config.to_string().parse::<Config>().unwrap(), config),
            Err(error) => prop_assert!(error.line().is_some(), "{}", error),
        }
    }
}

#[test]
fn an_option_that_cannot_work_is_refused() {
    refused("max_in_flight = 0", 3, "classes.checkout.max_in_flight: ");
    refused("engine = 'bd'\n[engines.db]", 3, "no engine \"bd\" is defined");
    for table in ["engine", "engines.db"] {
        refused(&format!("[{table}]\nmax_in_flight = 0"), 4, &format!("{table}.max_in_flight: "));
        refused(&format!("[{table}]\nmax_rate = '0/s'"), 4, &format!("{table}.max_rate: "));
    }
    refused("[engines.default]", 3, "engines.default: that is the name of [engine]");
    refused("[engines.db]\ntick = '0s'", 4, "engines.db.tick: ");
    refused("[[rules]]\nexempt = true\nwait = '1s'", 5, "rules[0].wait: it has no effect");
    let cases = [
        ("wait = 50", "rules[0].wait: "),
        ("time_body = true\nuntimed = true", "keep one of the two"),
        ("key_header = 'x-api-key: 1'", "rules[0].key_header: "),
    ];
    for (keys, words) in cases {
        refused(&format!("[[rules]]\nclass = 'checkout'\n{keys}"), 5, words);
    }
}
