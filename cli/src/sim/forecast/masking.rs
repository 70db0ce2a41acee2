//! Which segments of a path may be shown. A secret or a name must not be, so any doubt masks.

use std::collections::BTreeMap;

use regex::regex;

/// Stands for a segment that is masked.
pub const ID: &str = "{id}";
const MAX_SEGMENT_BYTES: usize = 30;
/// What follows one of these, or its plural, names somebody or grants access.
const PRIVATE_PARENTS: &str = "u user username profile people member account customer author tenant org team hook \
                               webhook token key apikey secret session invite reset verify confirm share";
/// A path with this many rare segments below it has a parameter there,
const MANY_VALUES: usize = 20;
/// where a rare one has less than one in this many of the path's requests.
const RARE: u64 = 50;

/// `v2` and `oauth2` may be words. `17`, a hash, an address and markup are not. Quick enough for each request.
pub fn may_be_word(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    segment.len() <= MAX_SEGMENT_BYTES
        && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && (digits == 0 || (digits < 3 && digits < segment.len()))
}

/// Random letters have too many capitals or too few vowels. `ann.miller` is no file's name.
fn is_token_or_name(segment: &str) -> bool {
    let count = |test: fn(&char) -> bool| segment.chars().filter(test).count();
    let (letters, vowels) = (count(char::is_ascii_alphabetic), count(|c| "aeiouyAEIOUY".contains(*c)));
    let is_long = letters >= 12;
    (is_long && (3 * count(char::is_ascii_uppercase) > letters || 4 * vowels < letters))
        || regex!(r"[a-z]{17}|(?i-u:[b-df-hj-np-tv-xz]{6})|[a-z]\d+[a-z]+\d|^[a-z]+\.[a-z]{5,}\d*$")
            .is_match(segment)
}

/// `paths` are templates with their requests. Those that become the same are summed.
pub fn mask(paths: Vec<(&str, u64)>) -> BTreeMap<String, u64> {
    // Each path as its masked beginning, and the segments that are left.
    let mut paths: Vec<_> = paths
        .into_iter()
        .map(|(path, count)| (String::new(), path.split('/').skip(1).peekable(), count))
        .collect();
    while paths.iter_mut().any(|(_, rest, _)| rest.peek().is_some()) {
        let mut children = BTreeMap::<String, BTreeMap<&str, u64>>::new();
        for (parent, rest, count) in &mut paths {
            if let Some(segment) = rest.peek() {
                *children.entry(parent.clone()).or_default().entry(segment).or_default() += *count;
            }
        }
        children.retain(|parent, children| has_parameter(parent, children));
        for (parent, rest, _) in &mut paths {
            let Some(segment) = rest.next() else { continue };
            let is_private = children.contains_key(parent) || is_token_or_name(segment);
            parent.extend(["/", if is_private && !["", "*"].contains(&segment) { ID } else { segment }]);
        }
    }
    let mut masked = BTreeMap::new();
    paths.into_iter().for_each(|(path, _, count)| *masked.entry(path).or_default() += count);
    masked
}

/// A user who is busier than all others has a name like theirs.
fn has_parameter(parent: &str, children: &BTreeMap<&str, u64>) -> bool {
    let name = parent.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let all: u64 = children.values().sum();
    let rare = || children.values().filter(|&&count| count * RARE < all);
    // Scanners try many paths at the top of any site.
    let one_in = if parent.is_empty() { 2 } else { 20 };
    PRIVATE_PARENTS.split(' ').any(|word| name.strip_suffix('s').unwrap_or(&name) == word)
        || (rare().count() >= MANY_VALUES && one_in * rare().sum::<u64>() >= all)
}
