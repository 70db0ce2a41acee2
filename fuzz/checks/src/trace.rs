//! Any bytes as a trace: a printable error that names the file, or finite arrivals in order.

use std::io::Cursor;

use tidegate_cli::trace::{TraceOptions, TraceReader};

use crate::assert_printable;

/// The time and the cost: found by the reader, by name, and by number.
const COLUMNS: [(Option<&str>, Option<&str>); 3] =
    [(None, None), (None, Some("cost")), (Some("1"), Some("2"))];

pub fn check(input: &[u8]) {
    for (time, cost) in COLUMNS {
        let options =
            TraceOptions { time_column: time.map(String::from), cost_column: cost.map(String::from) };
        let reader = TraceReader::from_reader(Cursor::new(input.to_vec()), "fuzz.csv", &options);
        match reader.and_then(TraceReader::into_sorted) {
            Ok(arrivals) => {
                assert!((1..=input.len()).contains(&arrivals.len()));
                assert!(arrivals.is_sorted_by_key(|arrival| arrival.seconds));
                for arrival in arrivals {
                    assert!(arrival.seconds.is_finite(), "{arrival:?}");
                    assert_eq!(arrival.cost.is_some(), cost.is_some());
                    assert!(arrival.cost.is_none_or(|cost| cost.is_finite() && cost >= 0.0), "{arrival:?}");
                }
            }
            Err(error) => {
                let message = format!("{error:#}");
                assert_printable(&message);
                assert!(message.starts_with("fuzz.csv: "), "{message}");
            }
        }
    }
}
