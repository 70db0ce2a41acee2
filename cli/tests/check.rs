//! `tidegate check`, as a user runs it.

use std::path::Path;
use std::process::{Command, Output, Stdio};

const SMALLEST: &str = "[classes.\"café\"]\npriority = \"Critical\"\n";

fn command(file: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.arg("check").arg(file);
    command
}

fn check(content: impl AsRef<[u8]>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("gate.toml");
    std::fs::write(&file, content).unwrap();
    command(&file).output().unwrap()
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains(words), "{message}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}

#[test]
fn a_valid_file_prints_its_settings_and_the_defaults() {
    let output = check(SMALLEST);
    assert!(output.status.success());
    let printed = String::from_utf8(output.stdout).unwrap();
    for line in ["version = 1", "law = \"default\"", "priority = \"critical\"", "# min_rate: 0.1/s"] {
        assert!(printed.lines().any(|printed| printed == line), "{line} is not in:\n{printed}");
    }
}

#[test]
fn an_error_has_the_file_the_line_and_the_nearest_key() {
    let output = check(format!("{SMALLEST}brust = 5"));
    assert_refused(
        output,
        "gate.toml: line 3, column 1: classes.\"café\".brust: unknown field `brust`, expected one of",
    );
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let windows = format!("\u{feff}{}", SMALLEST.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.clone().into_bytes()] {
        assert_eq!(check(bytes), check(SMALLEST));
    }
}

#[test]
fn a_file_that_is_not_config_text_is_refused_with_the_cause() {
    assert_refused(check(b"\n# caf\xe9"), "line 2, column 6: this is not UTF-8");
    assert_refused(check(b"[\0a\0]\0"), "not UTF-8");
    assert_refused(check(b"\xff\xfe[\0a"), "not valid UTF-16");
    assert_refused(check(""), "no class is defined");
    assert_refused(check(vec![b'#'; 5 << 20]), "the limit is 4 MiB");
    assert_refused(command(Path::new("missing.toml")).output().unwrap(), "missing.toml: cannot be read");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, SMALLEST).unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(file.path()).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[test]
fn a_relays_file_is_pointed_to_the_relays_own_check() {
    assert_refused(check(include_str!("../relay.toml")), "tidegate relay --check --config");
    assert_refused(check("[rabbitmq]\nurl = 'amqp://host'"), "tidegate relay --check --config");
}

#[test]
fn a_scenario_is_pointed_to_the_simulator() {
    assert_refused(check("[backend]\nworkers = 4"), "For a scenario, run: tidegate sim");
}
