//! The usual cleaning of Quora's questions, quirk for quirk.
//!
//! Models that were trained on it depend on the quirks: `;` and `<` survive, `10km` becomes
//! `10000m`, `raj kumar` loses its space, and a phrase that needs a space on each side is missed
//! at the ends of a text. Each rule sees what the earlier ones left, so their order matters.

const CONTRACTIONS: [(&str, &str); 9] = [
    ("what's", "what is "),
    ("'s", " "),
    ("'ve", " have "),
    ("can't", "cannot "),
    ("n't", " not "),
    ("i'm", "i am "),
    ("'re", " are "),
    ("'d", " would "),
    ("'ll", " will "),
];

const PHRASES: [(&str, &str); 6] = [
    (" e g ", " eg "),
    (" b g ", " bg "),
    (" u s ", " american "),
    (" 9 11 ", "911"),
    ("e - mail", "email"),
    ("j k", "jk"),
];

fn rewrite(mut text: String, rules: &[(&str, &str)]) -> String {
    for (from, to) in rules {
        if text.contains(from) {
            text = text.replace(from, to);
        }
    }
    text
}

/// The tokens, with any number of spaces around them.
pub(super) fn normalize(text: &str) -> String {
    let is_kept = |own: char| own.is_ascii_alphanumeric() || "!'+,-./:;<=^".contains(own);
    let text = text.to_lowercase().replace(|own| !is_kept(own), " ");
    let text = rewrite(text, &CONTRACTIONS);
    let (mut spaced, mut previous) = (String::with_capacity(text.len() + 16), ' ');
    for character in text.chars() {
        match character {
            ',' | '.' | '/' | '\'' => spaced.push(' '),
            '!' | '^' | '+' | '-' | '=' | ':' => spaced.extend([' ', character, ' ']),
            'k' if previous.is_ascii_digit() => spaced.push_str("000"),
            _ => spaced.push(character),
        }
        previous = character;
    }
    rewrite(spaced, &PHRASES)
}
