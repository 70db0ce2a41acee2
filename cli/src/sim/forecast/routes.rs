//! Groups a log's paths into its busiest routes, and writes a config for them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// Stands for an id, and for any segment that is not plainly a word, so that none reaches the output.
const ID: &str = "{id}";
const MAX_SEGMENTS: usize = 6;
const MAX_SEGMENT_BYTES: usize = 30;
/// Past this many, a new template keeps only its first segment, and past twice as many nothing.
const MAX_TEMPLATES: usize = 50_000;
/// With the class for the rest, they fit a screen.
const MAX_ROUTES: usize = 7;
/// A route has at least one request in this many. Rarer ones join their parent.
const RAREST: u64 = 50;

/// Paths without their ids, numbered.
#[derive(Default)]
pub struct Templates {
    numbers: HashMap<String, u32>,
    pub paths: Vec<String>,
    scratch: String,
}

impl Templates {
    pub fn number(&mut self, path: &str) -> u32 {
        for (segments, room) in [(MAX_SEGMENTS, MAX_TEMPLATES), (1, 2 * MAX_TEMPLATES), (0, usize::MAX)] {
            write_template(path, segments, &mut self.scratch);
            if let Some(&number) = self.numbers.get(&self.scratch) {
                return number;
            }
            if self.paths.len() < room {
                break;
            }
        }
        let number = self.paths.len() as u32;
        self.numbers.insert(self.scratch.clone(), number);
        self.paths.push(self.scratch.clone());
        number
    }

    /// A config with a class for each of the busiest routes. `requests` are by number.
    pub fn config(&self, requests: &[u64]) -> String {
        let routes = self.busiest(requests);
        let mut text = String::from(
            "# A log cannot tell what matters. Make \"critical\" what must survive, and \"bulk\" what can wait.\n[classes]\n",
        );
        let rest = if routes.is_empty() { "requests" } else { "other" };
        for class in routes.iter().map(String::as_str).chain([rest]) {
            text += &format!("\"{class}\" = {{ priority = \"normal\" }}\n");
        }
        for route in &routes {
            text += &format!("\n[[rules]]\nroute = \"{route}\"\nclass = \"{route}\"\n");
        }
        text + &format!("\n[[rules]]\nclass = \"{rest}\"\n")
    }

    /// Narrower routes come first, as rules must.
    fn busiest(&self, requests: &[u64]) -> Vec<String> {
        let total: u64 = requests.iter().sum();
        let is_busy = |count: u64| count * RAREST >= total && count > 1;
        let mut busy: Vec<(u64, String)> = Vec::new();
        // By depth: prefixes, and the requests under them that no route has taken yet.
        let mut left: [BTreeMap<&str, u64>; MAX_SEGMENTS + 1] = Default::default();
        for (path, &count) in self.paths.iter().zip(requests).filter(|(path, _)| !path.is_empty()) {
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
}

/// `/orders/{id}/items`, and `/*` for what follows the last of `segments`.
fn write_template(path: &str, segments: usize, template: &mut String) {
    template.clear();
    for (depth, segment) in path.split('/').skip(1).enumerate() {
        if depth == segments {
            return template.push_str("/*");
        }
        template.push('/');
        template.push_str(if is_word(segment) { segment } else { ID });
    }
}

/// `v2` and `oauth2` are words. `17`, a hash, an address and markup are not.
fn is_word(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    segment.len() <= MAX_SEGMENT_BYTES
        && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._~-".contains(&byte))
        && (digits == 0 || (digits < 3 && digits < segment.len()))
}
