//! One module for each fuzz target. Its `check` takes any bytes, and panics if a promise is broken.

pub mod bucket;
pub mod config;
pub mod headers;
pub mod scenario;
pub mod trace;

/// Error messages quote their input, and end up in terminals and logs.
#[track_caller]
fn assert_printable(message: &str) {
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    /// Runs `check` on each file of `folder` that has `extension`, as it is and with bytes changed.
    fn replay(check: fn(&[u8]), folder: &str, extension: &str, mutations: usize) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let mut paths: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|found| found == extension));
        assert!(!paths.is_empty(), "{} has no seeds", folder.display());
        for path in paths {
            let (seed, mut random) = (fs::read(path).unwrap(), fastrand::Rng::with_seed(1));
            check(&seed);
            for _ in 0..mutations {
                let mut input = seed.clone();
                input[random.usize(..seed.len())] = seed[random.usize(..seed.len())];
                check(&input);
            }
        }
    }

    #[test]
    fn the_bucket_follows_its_model() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut input = [0; 400];
            random.fill(&mut input);
            super::bucket::check(&input);
        }
    }

    #[test]
    fn config_seeds_pass() {
        replay(super::config::check, "../seeds/config", "toml", 100);
    }

    #[test]
    fn header_seeds_pass() {
        replay(super::headers::check, "../seeds/headers", "txt", 100);
    }

    #[test]
    fn scenario_seeds_pass() {
        replay(super::scenario::check, "../seeds/scenario", "toml", 20);
    }

    #[test]
    fn trace_seeds_pass() {
        for extension in ["csv", "log", "gz"] {
            replay(super::trace::check, "../seeds/trace", extension, 20);
        }
    }
}
