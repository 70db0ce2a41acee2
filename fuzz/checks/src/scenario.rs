//! Any text as a scenario: a printable error, or a run of the simulator if it is a small one.

use crate::assert_printable;

pub fn check(input: &[u8]) {
    if let Err(error) = tidegate_cli::sim::exercise(&String::from_utf8_lossy(input)) {
        assert_printable(&format!("{error:#}"));
    }
}
