//! Groups a log's paths into its busiest routes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::masking::{ID, mask, may_be_word};

/// Those that a route may be split by.
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const MAX_SEGMENTS: usize = 6;
/// Past this many, a new template keeps only its first segment, and past twice as many nothing.
const MAX_TEMPLATES: usize = 50_000;
/// With the class for the rest, they fit a screen.
const MAX_ROUTES: usize = 7;
/// A route has at least one request in this many. Rarer ones join their parent.
const RAREST: u64 = 50;

/// Methods, and paths without their ids, numbered.
#[derive(Default)]
pub struct Templates {
    numbers: HashMap<String, u32>,
    pub all: Vec<(&'static str, String)>,
    scratch: String,
}

impl Templates {
    pub fn number(&mut self, method: &str, path: &str) -> u32 {
        let method = METHODS.into_iter().find(|known| *known == method).unwrap_or_default();
        for (segments, room) in [(MAX_SEGMENTS, MAX_TEMPLATES), (1, 2 * MAX_TEMPLATES), (0, usize::MAX)] {
            method.clone_into(&mut self.scratch);
            write_template(path, segments, &mut self.scratch);
            if let Some(&number) = self.numbers.get(&self.scratch) {
                return number;
            }
            if self.all.len() < room {
                break;
            }
        }
        let number = self.all.len() as u32;
        self.numbers.insert(self.scratch.clone(), number);
        self.all.push((method, self.scratch[method.len()..].to_owned()));
        number
    }
}

/// Of templates with their requests. Narrower routes come first, as rules must.
pub fn busiest(paths: Vec<(&str, u64)>) -> Vec<String> {
    let paths = mask(paths);
    let total: u64 = paths.values().sum();
    let is_busy = |count: u64| count * RAREST >= total && count > 1;
    let mut busy: Vec<(u64, String)> = Vec::new();
    // By depth: prefixes, and the requests under them that no route has taken yet.
    let mut left: [BTreeMap<&str, u64>; MAX_SEGMENTS + 1] = Default::default();
    for (path, &count) in paths.iter().filter(|(path, _)| !path.is_empty()) {
        if is_busy(count) && !path.ends_with('*') {
            busy.push((count, path.clone()));
        } else {
            let prefix = path.trim_end_matches(['*', '/']);
            *left[prefix.matches('/').count()].entry(prefix).or_default() += count;
        }
    }
    for depth in (1..=MAX_SEGMENTS).rev() {
        for (prefix, count) in std::mem::take(&mut left[depth]) {
            match is_busy(count) {
                true => busy.push((count, format!("{prefix}/*"))),
                false => {
                    *left[depth - 1].entry(prefix.rsplit_once('/').unwrap_or_default().0).or_default() +=
                        count
                }
            }
        }
    }
    busy.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(&b.1)));
    busy.truncate(MAX_ROUTES);
    busy.sort_by_key(|(_, route)| {
        let open_depth = route.ends_with('*').then(|| Reverse(route.matches('/').count()));
        (open_depth, route.matches(ID).count())
    });
    busy.into_iter().map(|(_, route)| route).collect()
}

/// `/orders/{id}/items`, and `/*` for what follows the last of `segments`.
fn write_template(path: &str, segments: usize, template: &mut String) {
    for (depth, segment) in path.split('/').skip(1).enumerate() {
        if depth == segments {
            return template.push_str("/*");
        }
        template.push('/');
        template.push_str(if may_be_word(segment) { segment } else { ID });
    }
}
