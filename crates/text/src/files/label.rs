//! The ways to write that two questions are duplicates, or are not.

/// With a spreadsheet's `TRUE` in German, French, Spanish, Portuguese, Italian and Dutch.
const YES: [&str; 20] = [
    "ja",
    "oui",
    "true",
    "t",
    "yes",
    "y",
    "duplicate",
    "duplicates",
    "dup",
    "paraphrase",
    "equivalent",
    "same",
    "similar",
    "match",
    "wahr",
    "vrai",
    "verdadero",
    "verdadeiro",
    "vero",
    "waar",
];
const NO: [&str; 14] = [
    "nein",
    "non",
    "false",
    "f",
    "no",
    "n",
    "different",
    "distinct",
    "dissimilar",
    "unique",
    "falsch",
    "faux",
    "falso",
    "onwaar",
];

/// Whether `cell` says that a pair is a duplicate, or `None` if it is no known label.
pub(super) fn parse(cell: &str) -> Option<bool> {
    // 1.0 comes from a column with gaps, 1E+00 from NumPy, and 1,0 from decimal commas.
    if let Ok(number) = cell.replace(',', ".").parse::<f64>() {
        return [0.0, 1.0].contains(&number).then_some(number == 1.0);
    }
    let word = cell.to_lowercase().replace([' ', '-', '_'], "");
    let is_yes = |rest: &str| rest.len() > 1 && YES.contains(&rest);
    let negates = |prefix| word.strip_prefix(prefix).is_some_and(is_yes);
    if YES.contains(&&*word) {
        return Some(true);
    }
    (NO.contains(&&*word) || ["not", "non", "no"].into_iter().any(negates)).then_some(false)
}
