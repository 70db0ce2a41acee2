//! The cost of a file at the size limit, counted in bytes and allocations.

use tidegate::config::Config;

use crate::support::SMALLEST;

const NEARLY_4_MIB: usize = (4 << 20) - 1_000;

/// Parses `text` within a few times its own size.
#[track_caller]
fn parse_cheaply(text: &str) -> Result<Config, String> {
    let mut result = Err(String::new());
    let cost = allocation_counter::measure(|| result = text.parse::<Config>().map_err(|e| e.to_string()));
    assert!(cost.bytes_max < 16 * text.len() as u64 && cost.count_total < 200_000, "{cost:?}");
    result
}

#[test]
fn an_error_beside_a_huge_key_or_value_is_found_cheaply() {
    let tabs = "\t".repeat(NEARLY_4_MIB);
    let keys: String = (0..20).map(|number| format!("key{number} = 1\n")).collect();
    let cases = [
        (format!("[classes.'{tabs}']\n{keys}"), "unknown field `key0`"),
        (format!("'{tabs}' = 1"), "expected one of `version`"),
        (format!("[classes.'{tabs}']\npriority = 'bulk'"), "must have 1 to 256 bytes"),
        (format!("{SMALLEST}engine = '{tabs}'"), "no engine"),
        (format!("{SMALLEST}max_rate = '{tabs}'"), "is not a rate"),
        (format!("{SMALLEST}{tabs}colour = 1"), "unknown field `colour`"),
    ];
    for (text, words) in cases {
        let error = parse_cheaply(&text).unwrap_err();
        assert!(error.contains(words) && error.starts_with("line "), "{error}");
    }
}

#[test]
fn a_thousand_long_similar_routes_are_checked_cheaply() {
    for stem in ["/a".repeat(2_000), "/{x}".repeat(1_000)] {
        let rule = |end: usize| format!("[[rules]]\nclass = 'checkout'\nroute = '{stem}/{end}'\n");
        let most: String = (0..999).map(rule).collect();
        let config = parse_cheaply(&format!("{SMALLEST}{most}{}", rule(999))).unwrap();
        assert!(config.to_string().parse::<Config>().is_ok_and(|printed| printed == config));
        let error = parse_cheaply(&format!("{SMALLEST}{most}{}", rule(500))).unwrap_err();
        assert!(error.contains("rules[999]: this rule is never") && error.contains("rules[500]"), "{error}");
    }
}
