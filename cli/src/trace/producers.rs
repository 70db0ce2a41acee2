//! Programs that write CSV or JSON lines, and what their columns mean where the names do not say.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::options::{NO_COLUMN, Options, Stamp};
use super::sample::Sample;
use super::time::Unit::{self, Milliseconds, Nanoseconds, Seconds};

pub struct Producer {
    pub name: &'static str,
    /// Columns that only this program has together.
    pub marks: &'static [&'static str],
    /// Preferred, if the file has it.
    pub time: Option<&'static str>,
    pub time_unit: Option<Unit>,
    pub stamp: Stamp,
    pub duration: (&'static str, Unit),
    /// A column that counts the requests since the start.
    pub total: Option<&'static str>,
    /// Only rows with this column at this value are requests.
    pub only: Option<(&'static str, &'static str)>,
    /// Only rows with a path are requests, and offsets with no unit are not taken for seconds.
    pub is_log: bool,
}

/// `request_time` is nginx's name, in either.
pub const CSV: Producer = Producer {
    name: "CSV",
    marks: &[],
    time: None,
    time_unit: None,
    stamp: Stamp::Arrival,
    duration: ("request_time", Seconds),
    total: None,
    only: None,
    is_log: false,
};
pub const JSON: Producer = Producer { name: "JSON lines", stamp: Stamp::Response, is_log: true, ..CSV };
pub const PATTERN: Producer = Producer { name: "as --pattern says", ..JSON };

const TRAEFIK: Producer = Producer {
    name: "Traefik JSON",
    marks: &["StartUTC", "RequestPath"],
    time: Some("StartUTC"),
    duration: ("Duration", Nanoseconds),
    ..JSON
};

const KNOWN: &[Producer] = &[
    Producer {
        name: "k6 CSV",
        marks: &["metric_value"],
        duration: ("metric_value", Milliseconds),
        only: Some(("metric_name", "http_req_duration")),
        ..JSON
    },
    Producer {
        name: "k6 JSON",
        marks: &["data.time", "data.value"],
        duration: ("data.value", Milliseconds),
        only: Some(("metric", "http_req_duration")),
        ..JSON
    },
    // A transaction's row has no URL, and repeats the requests in it.
    Producer {
        name: "JMeter",
        marks: &["timeStamp", "elapsed", "label"],
        duration: ("elapsed", Milliseconds),
        is_log: true,
        ..CSV
    },
    Producer {
        name: "Locust history",
        marks: &["User Count", "Total Request Count"],
        total: Some("Total Request Count"),
        only: Some(("Name", "Aggregated")),
        ..CSV
    },
    // Its error log repeats a request, with another message.
    Producer {
        name: "Caddy",
        marks: &["ts", "msg", "request.uri"],
        duration: ("duration", Seconds),
        only: Some(("msg", "handled request")),
        ..JSON
    },
    Producer {
        name: "Envoy JSON",
        marks: &["start_time", "response_flags"],
        duration: ("duration", Milliseconds),
        ..JSON
    },
    TRAEFIK,
    Producer { marks: &["DownstreamStatus", "RequestPath"], time: Some("StartLocal"), ..TRAEFIK },
    Producer {
        name: "Mooncake trace",
        marks: &["input_length", "hash_ids"],
        time_unit: Some(Milliseconds),
        ..JSON
    },
];

/// The program that wrote the sample, if it is known. Refuses a file that has lost what marks its requests.
pub fn recognize(sample: &Sample, options: &Options) -> Result<Option<&'static Producer>> {
    let has = |name: &&str| sample.find(name).is_ok();
    let known = KNOWN.iter().find(|producer| producer.marks.iter().all(has));
    let is_metric = |cell: &&str| regex::regex!("^http_req(s|_[a-z_]+)$").is_match(cell);
    let has_metrics =
        |column: usize| HashSet::<&str>::from_iter(sample.cells(column).filter(is_metric)).len() > 1;
    let (name, column) = match known {
        Some(Producer { name, only: Some((column, _)), .. }) if !has(column) => (*name, *column),
        None if (0..sample.width).any(has_metrics) => ("k6 CSV", "metric_name and metric_value"),
        _ => return Ok(known),
    };
    ensure!(
        options.names_counts() || options.cost_column.is_some(),
        "this looks like {name}, which has other rows than requests, and they cannot be told apart without \
         {column}. Keep the columns and names that it wrote. If each row is one request, keep only the \
         times and paths{}",
        options.or_set("count_column", NO_COLUMN)
    );
    Ok(None)
}
