//! Finding what a user names.

use anyhow::anyhow;

/// Characters compared in the search for a near name, which is quadratic in them.
const COMPARED: usize = 64;

/// The position of `name` among `names`, or a message with the nearest one.
pub fn find<'a>(name: &str, kind: &str, names: impl Iterator<Item = &'a str>) -> anyhow::Result<usize> {
    let names: Vec<&str> = names.collect();
    names.iter().position(|known| *known == name).ok_or_else(|| {
        let head = |text: &str| text.chars().take(COMPARED).collect::<String>();
        let given = head(name);
        match names.iter().min_by_key(|known| strsim::damerau_levenshtein(&given, &head(known))) {
            Some(nearest) => anyhow!("there is no {kind} named {given:?}; the nearest is {nearest:?}"),
            None => anyhow!("there is no {kind} named {given:?}, nor any other"),
        }
    })
}
