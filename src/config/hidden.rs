//! Finds a rule that is never reached, in one pass over the routes.
//!
//! Each rule starts with the set of earlier rules whose methods include its own. All routes are then read together,
//! a segment at a time, and each segment takes out of the set those that ask for something else there.

use std::collections::BTreeMap;

use super::route::{ANY, Route};
use super::rule::{MAX_RULES, Rule};

/// A bit for each rule, and one for the last that takes every request.
type Set = [u128; (MAX_RULES + 1).div_ceil(128)];

/// The index of the first rule that an earlier one hides entirely, and the index of that one.
pub(super) fn first_hidden(rules: &[Rule]) -> Option<(usize, usize)> {
    let insert = |set: &mut Set, index: usize| set[index / 128] |= 1 << (index % 128);
    let mut hiders = vec![Set::default(); rules.len()];
    for (later, rule) in rules.iter().enumerate() {
        let earlier = (0..later).filter(|&earlier| rules[earlier].covers_methods(rule));
        earlier.for_each(|earlier| insert(&mut hiders[later], earlier));
    }

    let segments = |index: usize| rules[index].route.iter().flat_map(Route::segments).peekable();
    let mut unfinished: Vec<_> = (0..rules.len()).map(|index| (index, segments(index))).collect();
    let mut by_segment: BTreeMap<Option<&str>, Set> = BTreeMap::new();
    while !unfinished.is_empty() {
        let mut asking = Set::default();
        for (index, segments) in &mut unfinished {
            if let Some(&segment) = segments.peek() {
                insert(&mut asking, *index);
                insert(by_segment.entry(segment).or_default(), *index);
            }
        }
        let any = by_segment.get(&Some(ANY)).copied().unwrap_or_default();
        unfinished.retain_mut(|(index, segments)| {
            // A route that has run out matches anything from here on, so no route that still asks can hide it.
            let segment = segments.next();
            let same = segment.map(|segment| by_segment[&segment]).unwrap_or_default();
            let any =
                if segment.flatten().is_some_and(|text| !text.is_empty()) { any } else { Set::default() };
            hiders[*index] =
                std::array::from_fn(|at| hiders[*index][at] & (!asking[at] | same[at] | any[at]));
            segment.is_some()
        });
        by_segment.clear();
    }
    let first = |set: &Set| (0..rules.len()).find(|index| set[index / 128] >> (index % 128) & 1 == 1);
    hiders.iter().enumerate().find_map(|(later, set)| Some((later, first(set)?)))
}
