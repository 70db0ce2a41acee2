//! Programs that write CSV or JSON lines, and what their columns mean where the names do not say.

use super::options::Stamp;
use super::sample::Sample;
use super::time::Unit::{self, Milliseconds, Nanoseconds, Seconds};

pub struct Producer {
    pub name: &'static str,
    /// Columns that only this program has together.
    pub marks: &'static [&'static str],
    pub time: Option<&'static str>,
    pub time_unit: Option<Unit>,
    /// Offsets with no unit are not taken for seconds.
    pub asks_unit: bool,
    pub stamp: Stamp,
    pub duration: Option<(&'static str, Unit)>,
    /// A column that counts the requests since the start.
    pub total: Option<&'static str>,
    /// Only rows with this value in this column are requests. The third text is why others are skipped.
    pub only: Option<[&'static str; 3]>,
    /// Only rows with a path are requests.
    pub needs_path: bool,
}

/// `request_time` is nginx's name, in either.
pub const CSV: Producer = Producer {
    name: "CSV",
    marks: &[],
    time: None,
    time_unit: None,
    asks_unit: false,
    stamp: Stamp::Arrival,
    duration: Some(("request_time", Seconds)),
    total: None,
    only: None,
    needs_path: false,
};
pub const JSON: Producer =
    Producer { name: "JSON lines", asks_unit: true, stamp: Stamp::Response, needs_path: true, ..CSV };

const OTHER_METRIC: &str = "another metric than http_req_duration";

const KNOWN: &[Producer] = &[
    Producer {
        name: "k6 CSV",
        marks: &["metric_name", "metric_value"],
        duration: Some(("metric_value", Milliseconds)),
        only: Some(["metric_name", "http_req_duration", OTHER_METRIC]),
        ..JSON
    },
    Producer {
        name: "k6 JSON",
        marks: &["metric", "data.time", "data.value"],
        duration: Some(("data.value", Milliseconds)),
        only: Some(["metric", "http_req_duration", OTHER_METRIC]),
        ..JSON
    },
    // A transaction's row has no URL, and repeats the requests in it.
    Producer {
        name: "JMeter",
        marks: &["timeStamp", "elapsed", "label"],
        duration: Some(("elapsed", Milliseconds)),
        needs_path: true,
        ..CSV
    },
    Producer {
        name: "Locust history",
        marks: &["User Count", "Total Request Count"],
        total: Some("Total Request Count"),
        only: Some(["Name", "Aggregated", "its Name is not Aggregated"]),
        ..CSV
    },
    // Its error log repeats a request, with another message.
    Producer {
        name: "Caddy",
        marks: &["ts", "msg", "request.uri"],
        duration: Some(("duration", Seconds)),
        only: Some(["msg", "handled request", "its msg is not \"handled request\""]),
        ..JSON
    },
    Producer {
        name: "Envoy JSON",
        marks: &["start_time", "response_flags"],
        duration: Some(("duration", Milliseconds)),
        ..JSON
    },
    Producer {
        name: "Traefik JSON",
        marks: &["StartUTC", "RequestPath"],
        time: Some("StartUTC"),
        duration: Some(("Duration", Nanoseconds)),
        ..JSON
    },
    Producer {
        name: "Mooncake trace",
        marks: &["timestamp", "input_length", "hash_ids"],
        time_unit: Some(Milliseconds),
        ..JSON
    },
];

impl Producer {
    pub fn of(sample: &Sample) -> Option<&'static Self> {
        KNOWN.iter().find(|producer| producer.marks.iter().all(|mark| sample.find(mark).is_ok()))
    }
}
