//! Names that people write in several ways: sites, recordings, subjects, categories and labels.

use std::collections::{BTreeMap, BTreeSet};

use refrain_report::Progress;
use refrain_report::words::a_few;
use unicode_normalization::UnicodeNormalization;

/// Longer numbers are ids, which a float would round together.
const LONGEST_NUMBER: usize = 15;

/// What is left without case, Unicode form, spacing, a final full stop, and how a number is written.
pub fn likeness(name: &str) -> String {
    let folded = String::from_iter(name.nfkc()).to_lowercase();
    let is_gap = |own: char| own.is_whitespace() || own == '_';
    let words = folded.trim_end_matches('.').split(is_gap);
    let joined = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    match joined.parse::<f64>() {
        Ok(number) if number.is_finite() && joined.len() <= LONGEST_NUMBER => number.to_string(),
        _ => joined,
    }
}

/// The index of `name`, or else of the only one that is like it.
pub fn find<'a>(names: impl Iterator<Item = &'a String> + Clone, name: &str) -> Option<usize> {
    names.clone().position(|known| known == name).or_else(|| {
        let is_alike = |(_, known): &(usize, &String)| likeness(known) == likeness(name);
        let mut alike = names.enumerate().filter(is_alike);
        Some(alike.next().filter(|_| alike.next().is_none())?.0)
    })
}

/// Warns of different `names` that are alike. `what` says what they are taken as, and `remedy` what
/// to do if they are not.
pub fn warn_of_twins<'a>(
    file: &str,
    names: impl IntoIterator<Item = &'a str>,
    what: &str,
    remedy: &str,
    progress: &dyn Progress,
) {
    let (mut seen, mut twins) = (BTreeMap::new(), Vec::new());
    for name in BTreeSet::from_iter(names) {
        if let Some(other) = seen.insert(likeness(name), name) {
            let remark = match other.nfc().eq(name.nfc()) {
                true => " (in two Unicode forms)",
                false => "",
            };
            twins.push(format!("{other:?} and {name:?}{remark}"));
        }
    }
    if !twins.is_empty() {
        progress.warn(&format!(
            "{file}: taking {} as two {what}; if they are one, {remedy}",
            a_few(&twins)
        ));
    }
}

/// A few `names`, each in quotes.
pub fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = names.into_iter().map(|name| format!("{:?}", name.as_ref()));
    a_few(&Vec::from_iter(names))
}

/// The inputs of a model, for a line that says what is trained.
pub fn listed(names: &[String]) -> String {
    const MOST: usize = 40;
    match names.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// The usual remedy.
pub const RESPELL: &str = "spell them alike";

/// A name without the differences that a header may have.
pub fn fold(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_alike_and_other_names_are_not() {
        for [one, other] in [
            ["Plot  1", "plot_1"],
            ["cafe\u{301}", "CAFÉ"],
            ["ＲＥＭ.", "rem"],
            ["01", "1.0"],
        ] {
            assert_eq!(likeness(one), likeness(other));
        }
        for [one, other] in [
            ["-1", "1"],
            ["1_1", "11"],
            ["9007199254740993", "9007199254740992"],
        ] {
            assert_ne!(likeness(one), likeness(other));
        }
    }
}
