//! Which settings of a stream and of a consumer the relay can keep its word with.

use anyhow::bail;
use serde_json::Value;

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
    let mut warnings = Vec::new();
    let taken = config["subjects"].as_array().map_or(&[][..], Vec::as_slice);
    for pattern in routes.patterns() {
        if traits.needs_interest && !pattern.is_literal() {
            bail!(
                "stream {name} has interest retention, so it drops the events of a type that has no consumer \
                 yet: list the subjects of `{pattern}` by name, or use limits or work-queue retention"
            );
        }
        let is_taken = taken.iter().filter_map(Value::as_str).any(|stored| pattern.overlaps(stored));
        if !is_taken && !traits.is_copy && !is_set(&config["subject_transform"]) {
            warnings.push(format!(
                "stream {name} takes {}, and `{pattern}` is not among them",
                config["subjects"]
            ));
        }
    }
    let discards_old = config["discard"] != "new";
    let removers = [
        ("max_age", true),
        ("max_msgs", discards_old),
        ("max_bytes", discards_old),
        ("max_msgs_per_subject", !is_set(&config["discard_new_per_subject"])),
        ("allow_msg_ttl", true),
        ("allow_rollup_hdrs", true),
    ];
    let removers = removers.into_iter().filter(|(key, applies)| *applies && is_set(&config[key]));
    let removers: Vec<&str> = removers.map(|(key, _)| key).collect();
    if !removers.is_empty() {
        warnings
            .push(format!("stream {name} can remove events that still wait, by {}", removers.join(" and ")));
    }
    if traits.is_in_memory {
        warnings.push(format!(
            "stream {name} has storage \"memory\": events that wait are lost with its servers"
        ));
    }
    if config["persist_mode"] == "async" {
        warnings.push(format!(
            "stream {name} has persist_mode \"async\": a crash of NATS loses the latest events"
        ));
    }
    Ok(warnings)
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
        (
            "inactive_threshold",
            has("inactive_threshold"),
            "the position would be deleted while the type waits",
        ),
        (
            "mem_storage",
            has("mem_storage") && !stream.is_in_memory,
            "a restart of NATS would lose the position",
        ),
        (
            "replay_policy",
            config["replay_policy"] == "original",
            "a fetch would wait out the gaps between events",
        ),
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
             routes = [{{ subjects = ['{subject}'], priority = 'bulk', exchange = '' }}]"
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
    fn what_removes_waiting_events_is_named() {
        for (changes, named) in [
            (json!({}), None),
            (json!({ "max_age": 1 }), Some("max_age")),
            (json!({ "max_msgs": 9 }), Some("max_msgs")),
            (json!({ "max_bytes": 9, "discard": "new" }), None),
            (json!({ "max_msgs_per_subject": 1, "discard": "new" }), Some("max_msgs_per_subject")),
            (json!({ "max_msgs_per_subject": 1, "discard": "new", "discard_new_per_subject": true }), None),
            (json!({ "allow_msg_ttl": true }), Some("allow_msg_ttl")),
            (json!({ "allow_rollup_hdrs": true }), Some("allow_rollup_hdrs")),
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
