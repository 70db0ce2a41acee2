//! Which settings of a stream and of a consumer the relay can keep its word with.

use anyhow::bail;
use serde_json::Value;

use super::source::StreamInfo;
use crate::relay::routes::Routes;

/// What the handling of single events depends on.
#[derive(Clone, Copy, Default)]
pub struct StreamTraits {
    /// With interest or work-queue retention.
    pub ack_deletes: bool,
    pub needs_interest: bool,
    pub runs_schedules: bool,
    /// A mirror, or a stream with sources.
    pub is_copy: bool,
    pub is_in_memory: bool,
}

impl StreamTraits {
    pub fn of(config: &Value) -> Self {
        Self {
            ack_deletes: config["retention"] != "limits",
            needs_interest: config["retention"] == "interest",
            runs_schedules: is_set(&config["allow_msg_schedules"]),
            is_copy: is_set(&config["mirror"]) || is_set(&config["sources"]),
            is_in_memory: config["storage"] == "memory",
        }
    }
}

/// The server leaves a setting out, or writes 0, -1 or nothing, when it is off.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_on) => *is_on,
        Value::Number(number) => number.as_f64().is_some_and(|number| number > 0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(_) => true,
    }
}

/// Fails for what loses events or replays them unasked, and returns warnings of what may.
pub fn vet_stream(config: &Value, routes: &Routes) -> anyhow::Result<Vec<String>> {
    let (name, traits) = (&config["name"], StreamTraits::of(config));
    if is_set(&config["consumer_limits"]["inactive_threshold"]) {
        bail!(
            "stream {name} sets consumer_limits.inactive_threshold, so the server would delete the position of \
             a type that waits, and its events would be relayed again or lost: remove that limit"
        );
    }
    let (mut warnings, taken) = (Vec::new(), &config["subjects"]);
    for pattern in routes.patterns() {
        if traits.needs_interest && !pattern.is_literal() {
            bail!(
                "stream {name} has interest retention, so it drops the events of a type that has no consumer \
                 yet: list the subjects of `{pattern}` by name, or use limits or work-queue retention"
            );
        }
        let overlaps = |stored: &str| !stored.parse().is_ok_and(|it| pattern.shared_subjects(&it).is_empty());
        let is_taken = taken.as_array().into_iter().flatten().filter_map(Value::as_str).any(overlaps);
        if !is_taken && !traits.is_copy && !is_set(&config["subject_transform"]) {
            warnings.push(format!("stream {name} takes {taken}, and `{pattern}` is not among them"));
        }
    }
    for (key, value) in [("storage", "memory"), ("persist_mode", "async")] {
        if config[key] == value {
            warnings.push(format!("stream {name} has {key} {value:?}: a crash of NATS can lose events"));
        }
    }
    Ok(warnings)
}

/// How near an event is to the first limit that removes it, from 0 to 1. `waiting` is its type's backlog.
pub fn retention_used(stream: &StreamInfo, sequence: u64, age: f64, waiting: u64) -> f64 {
    let StreamInfo { config, state, .. } = stream;
    let newer = (state.last_seq + 1).saturating_sub(sequence).min(state.messages) as f64;
    let discards_old = config["discard"] != "new";
    let uses = [
        ("max_age", age * 1e9, true),
        ("max_msgs", newer, discards_old),
        ("max_bytes", newer * state.bytes as f64 / state.messages.max(1) as f64, discards_old),
        ("max_msgs_per_subject", waiting as f64, !is_set(&config["discard_new_per_subject"])),
    ];
    let limits = uses.into_iter().filter(|(key, _, removes)| *removes && is_set(&config[key]));
    limits.filter_map(|(key, used, _)| Some(used / config[key].as_f64()?)).fold(0.0, f64::max)
}

/// Names the setting for which a consumer that exists cannot be used.
pub fn vet_consumer(config: &Value, subject: &str, stream: StreamTraits) -> Result<(), String> {
    let filter = if is_set(&config["filter_subjects"]) { "filter_subjects" } else { "filter_subject" };
    let is_ours = config[filter] == subject || config[filter].as_array().is_some_and(|all| all == &[subject]);
    let has = |key: &str| is_set(&config[key]);
    let faults = [
        (filter, !is_ours, "it has to be this subject alone"),
        ("deliver_subject", has("deliver_subject"), "the relay pulls"),
        ("ack_policy", config["ack_policy"] != "explicit", "each event needs an ack of its own"),
        ("headers_only", has("headers_only"), "events would lose their bodies"),
        ("max_deliver", has("max_deliver"), "a refused event would be given up"),
        ("backoff", has("backoff"), "it would replace the ack deadline"),
        ("inactive_threshold", has("inactive_threshold"), "a wait would delete it"),
        ("mem_storage", has("mem_storage") && !stream.is_in_memory, "a restart would lose it"),
        ("replay_policy", config["replay_policy"] == "original", "fetches would be slow"),
        ("priority_groups", has("priority_groups"), "the relay joins no group"),
    ];
    match faults.into_iter().find(|(_, is_wrong, _)| *is_wrong) {
        Some((key, _, why)) => Err(format!("{key} = {}, and {why}", config[key])),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::relay::config::Config;

    fn with(mut config: Value, changes: &Value) -> Value {
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        config
    }

    fn stream(subject: &str, changes: Value) -> anyhow::Result<Vec<String>> {
        let text = format!(
            "nats = {{ url = 'nats://log', stream = 'S' }}\nrabbitmq.url = 'amqp://broker'\n\
             routes = [{{ subjects = ['{subject}'], priority = 'bulk', exchange = '' }}]\n[queues]"
        );
        let plain = json!({
            "name": "S", "subjects": ["a.>"], "retention": "limits", "storage": "file", "discard": "old",
            "max_age": 0, "max_msgs": -1, "max_bytes": -1, "max_msgs_per_subject": -1, "consumer_limits": {}
        });
        vet_stream(&with(plain, &changes), &Config::parse(&text).unwrap().routes)
    }

    #[test]
    fn a_stream_that_loses_positions_or_new_types_is_refused() {
        let expiring = json!({ "consumer_limits": { "inactive_threshold": 5_000_000_000_u64 } });
        assert!(stream("a.b", expiring).unwrap_err().to_string().contains("inactive_threshold"));
        let interest = json!({ "retention": "interest" });
        assert!(stream("a.*", interest.clone()).unwrap_err().to_string().contains("interest retention"));
        assert!(stream("a.b", interest).unwrap().is_empty());
    }

    #[test]
    fn the_nearest_limit_that_removes_events_is_measured() {
        for (config, used) in [
            (json!({ "max_age": 0, "max_msgs": -1 }), 0.0),
            (json!({ "max_age": 60_000_000_000_u64, "max_msgs": 1000 }), 0.5),
            (json!({ "max_msgs": 200 }), 0.25),
            (json!({ "max_bytes": 1000 }), 0.5),
            (json!({ "max_bytes": 1000, "max_msgs": 200, "discard": "new" }), 0.0),
            (json!({ "max_msgs_per_subject": 8, "discard": "new" }), 0.75),
            (json!({ "max_msgs_per_subject": 8, "discard": "new", "discard_new_per_subject": true }), 0.0),
        ] {
            let state = json!({ "messages": 100, "bytes": 1000, "first_seq": 1, "last_seq": 100 });
            let stream = serde_json::from_value(json!({ "config": config, "state": state })).unwrap();
            assert_eq!(retention_used(&stream, 51, 30.0, 6), used, "{config}");
        }
    }

    #[test]
    fn what_the_relay_cannot_mend_is_named() {
        for (changes, named) in [
            (json!({ "max_age": 1 }), None),
            (json!({ "storage": "memory" }), Some("memory")),
            (json!({ "persist_mode": "async" }), Some("persist_mode")),
            (json!({ "subjects": ["b.>"] }), Some("not among them")),
            (json!({ "subjects": ["b.>"], "subject_transform": { "dest": "a.>" } }), None),
            (json!({ "subjects": null, "mirror": { "name": "T" } }), None),
        ] {
            let warnings = stream("a.*", changes.clone()).unwrap().concat();
            assert!(named.map_or(warnings.is_empty(), |key| warnings.contains(key)), "{changes}: {warnings}");
        }
    }

    #[test]
    fn a_consumer_is_refused_by_the_name_of_its_setting() {
        let ours = json!({
            "filter_subject": "a.b", "ack_policy": "explicit", "max_deliver": -1, "replay_policy": "instant"
        });
        let vet =
            |changes: &Value| vet_consumer(&with(ours.clone(), changes), "a.b", StreamTraits::default());
        for changes in [
            json!({ "filter_subject": "a.*" }),
            json!({ "filter_subjects": ["a.b", "a.c"] }),
            json!({ "deliver_subject": "push" }),
            json!({ "ack_policy": "all" }),
            json!({ "headers_only": true }),
            json!({ "max_deliver": 5 }),
            json!({ "backoff": [1] }),
            json!({ "inactive_threshold": 1 }),
            json!({ "mem_storage": true }),
            json!({ "replay_policy": "original" }),
            json!({ "priority_groups": ["jobs"] }),
        ] {
            let key = changes.as_object().unwrap().keys().next().unwrap();
            assert!(vet(&changes).unwrap_err().starts_with(&format!("{key} = ")), "{changes}");
        }
        for changes in [
            json!({ "filter_subject": null, "filter_subjects": ["a.b"] }),
            json!({ "deliver_policy": "new", "max_batch": 5, "max_ack_pending": 1, "num_replicas": 1 }),
        ] {
            assert_eq!(vet(&changes), Ok(()));
        }
    }
}
