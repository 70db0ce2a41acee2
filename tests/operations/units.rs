use std::time::Duration;

use tidegate::config::{Interval, Rate};

use crate::support::{admitted_of, start};

#[test]
fn durations_are_read_in_each_usual_spelling() {
    let cases: [(&str, u64); 10] = [
        ("250ms", 250_000),
        (" 250 MS ", 250_000),
        ("0.25s", 250_000),
        ("2.5e2ms", 250_000),
        ("1_000us", 1_000),
        ("7\u{b5}s", 7),
        ("1m30s", 90_000_000),
        ("1 hour 30 min", 5_400_000_000),
        ("1d", 86_400_000_000),
        ("0s", 0),
    ];
    for (text, micros) in cases {
        let interval: Interval = text.parse().unwrap();
        assert_eq!(interval.get(), Duration::from_micros(micros), "{text}");
        assert_eq!(interval.to_string().parse::<Interval>().unwrap(), interval, "{text}");
    }
}

#[test]
fn rates_are_read_per_second() {
    let cases = [
        ("500/s", 500.0),
        ("30 / min", 0.5),
        ("5/100ms", 50.0),
        ("1e6/SEC", 1e6),
        ("0/s", 0.0),
        ("7200/h", 2.0),
    ];
    for (text, per_second) in cases {
        assert_eq!(text.parse::<Rate>().unwrap().per_second(), per_second, "{text}");
    }
}

#[test]
fn a_doubtful_value_is_refused_and_quoted() {
    for text in
        ["", "5", "ms", "-5s", "1,5s", "1 000ms", "NaNs", "infs", "1e999s", "5 parsecs", "1m30", "40000d"]
    {
        let error = text.parse::<Interval>().unwrap_err().to_string();
        assert!(error.contains(&format!("{text:?}")), "{error}");
    }
    for text in
        ["", "500", "/s", "5/", "-1/s", "1,000/s", "NaN/s", "inf/s", "1e999/s", "5/0s", "0/0s", "5/s/s"]
    {
        let error = text.parse::<Rate>().unwrap_err().to_string();
        assert!(error.contains(&format!("{text:?} is not a rate")), "{error}");
    }
}

#[test]
fn five_a_second_is_fifty_in_ten_seconds() {
    for rate in ["5/s", "300/min", "1/200ms"] {
        let text =
            format!("[classes.a]\npriority = 'bulk'\nburst = 2\nmin_rate = '{rate}'\nmax_rate = '{rate}'");
        let (live, _controller, clock) = start(&text);
        let class = live.class("a").unwrap();
        admitted_of(&class, 10);
        clock.advance(Duration::from_millis(1));
        let admitted: usize = (0..1_000)
            .map(|_| {
                clock.advance(Duration::from_millis(10));
                admitted_of(&class, 3)
            })
            .sum();
        assert_eq!(admitted, 50, "{rate}");
    }
}
