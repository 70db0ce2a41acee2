//! `tidegate sim`, through the binary.

mod built_in;
mod capacity;
mod errors;
mod forecast;
mod layers;
mod logs;
mod model;
mod output;
mod tenants;
mod traces;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// 100 requests a second of capacity, and one class with no traffic yet. Ends inside `[traffic.web]`.
fn scenario(top: &str, backend: &str, traffic: &str) -> String {
    format!(
        "{top}\n[backend]\nworkers = 1\nservice_time = '10ms'\n{backend}\n\
         [classes.web]\npriority = 'normal'\n[traffic.web]\n{traffic}\n"
    )
}

struct Output {
    status: i32,
    stdout: String,
    stderr: String,
}

/// A folder to run in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds `text` as `s.toml`.
    fn with(text: &str) -> Self {
        Self::new().and("s.toml", text)
    }

    fn and(self, name: &str, text: &str) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.current_dir(self.0.path()).arg("sim").args(arguments.split(' '));
        command
    }

    fn sim(&self, arguments: &str) -> Output {
        let output = self.command(arguments).output().unwrap();
        Output {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn succeed(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.sim(arguments);
        assert_eq!(status, 0, "{stdout}{stderr}");
        stdout
    }

    #[track_caller]
    fn assert_refused(&self, arguments: &str, words: &[&str]) {
        let Output { status, stderr, .. } = self.sim(arguments);
        assert_eq!(status, 2, "{words:?}: {stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{words:?}: {stderr}");
    }

    /// The JSON of one limiter's run of `s.toml`.
    #[track_caller]
    fn run(&self, limiter: &str) -> Value {
        let report: Value = self.succeed(&format!("s.toml --json --compare={limiter}")).parse().unwrap();
        report["runs"].as_array().unwrap().iter().find(|run| run["limiter"] == limiter).unwrap().clone()
    }

    /// One column of the series of `s.toml` with no limiter.
    fn series(&self, interval: &str, column: &str) -> Vec<f64> {
        let text = self.succeed(&format!("s.toml --csv --compare=none --interval {interval}"));
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let index = reader.headers().unwrap().iter().position(|name| name == column).unwrap();
        let rows = reader.records().map(Result::unwrap).filter(|row| &row[0] == "none");
        rows.map(|row| row[index].parse().unwrap()).collect()
    }
}

fn number(figures: &Value, key: &str) -> f64 {
    figures[key].as_f64().unwrap()
}

fn share(figures: &Value, key: &str) -> f64 {
    number(figures, key) / number(figures, "offered")
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance * expected, "{value} is not near {expected}");
}
