//! The scenarios that are built into the binary.

macro_rules! scenarios {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*]
    };
}

/// Names and texts, in the order of `--list`.
pub const SCENARIOS: &[(&str, &str)] = &scenarios![
    "healthy",
    "flood",
    "halved",
    "stall",
    "outage",
    "thrashing",
    "cold-start",
    "slow-work",
    "background-errors",
    "retries",
    "replicas",
    "small-class",
    "noisy-tenant",
    "backlog",
    "origin",
];
