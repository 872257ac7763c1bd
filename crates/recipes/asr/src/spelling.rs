//! Transcripts without what cannot be heard: capitals and punctuation.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

/// Runs of punctuation, but for the signs that are read aloud.
static PUNCTUATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\p{P}--[%‰&@#§]]+").expect("the pattern is valid"));
/// The marks that belong to a word when they stand within it: apostrophes and hyphens, Catalan's
/// dot, Hebrew's geresh and gershayim, and Tibetan's tsheg.
const JOINERS: [char; 7] = ['\'', '-', '_', '·', '׳', '״', '་'];

/// The case that a model's transcripts are put in, once they have lost their punctuation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Spelling {
    Lower,
    Upper,
    /// Lower case in which `I` becomes `ı`.
    Turkic,
}

/// A token such as `<UNK>` or `[noise]` is a symbol of the corpus, and not a written word.
fn is_tag(token: &str) -> bool {
    token.starts_with('<') && token.ends_with('>') || token.starts_with('[') && token.ends_with(']')
}

/// Whether a mark is Chinese or Japanese, and so stands between words that have no spaces.
fn is_wide(mark: char) -> bool {
    matches!(mark, '\u{3000}'..='\u{30ff}' | '\u{ff00}'..='\u{ffef}')
}

fn without_punctuation(token: &str) -> String {
    let token = token.replace(['’', '‘', '`', '´'], "'");
    let token = token.replace(['‐', '‑'], "-");
    let replacement = |found: &Captures| {
        let run = found.get_match();
        let before = token[..run.start()].chars().next_back();
        let sides = before.zip(token[run.end()..].chars().next());
        let (mark, is_single) = (run.as_str(), run.as_str().chars().count() == 1);
        let joins = |(before, after): (char, char)| {
            mark.starts_with(JOINERS) || before.is_numeric() && after.is_numeric()
        };
        match () {
            _ if is_single && sides.is_some_and(joins) => mark.to_owned(),
            _ if mark.contains(is_wide) => String::new(),
            // Armenian writes its question and exclamation marks within a word.
            _ if mark.starts_with(['՛', '՜', '՞']) => String::new(),
            _ => " ".into(),
        }
    };
    PUNCTUATION.replace_all(&token, replacement).into_owned()
}

impl Spelling {
    /// The case that most of the letters of `texts` have. A corpus in one case thus keeps it.
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut upper, mut lower, mut dotless) = (0usize, 0usize, 0usize);
        let tokens = texts.into_iter().flat_map(str::split_whitespace);
        for letter in tokens.filter(|token| !is_tag(token)).flat_map(str::chars) {
            upper += usize::from(letter.is_uppercase());
            lower += usize::from(letter.is_lowercase());
            dotless += usize::from(letter == 'ı');
        }
        match () {
            // Single letters and acronyms can make capitals the majority of a corpus that has both.
            () if upper > 10 * lower => Self::Upper,
            () if 200 * dotless > lower => Self::Turkic,
            () => Self::Lower,
        }
    }

    pub fn apply(self, text: &str) -> String {
        let undotted = |token: &str| without_punctuation(token).replace('İ', "i");
        let token = |token: &str| match self {
            _ if is_tag(token) => token.to_owned(),
            Self::Upper => without_punctuation(token).to_uppercase(),
            Self::Lower => undotted(token).to_lowercase(),
            Self::Turkic => undotted(token).replace('I', "ı").to_lowercase(),
        };
        let tokens = Vec::from_iter(text.split_whitespace().map(token));
        Vec::from_iter(tokens.iter().flat_map(|token| token.split_whitespace())).join(" ")
    }
}

/// Rewrites `sentences` as training would: in one case, and without punctuation. Those that had
/// nothing else are dropped.
pub fn normalize(sentences: &mut Vec<String>) {
    let spelling = Spelling::of(sentences.iter().map(String::as_str));
    sentences.retain_mut(|sentence| {
        *sentence = spelling.apply(sentence);
        !sentence.is_empty()
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_script_loses_its_case_and_punctuation_and_keeps_its_words() {
        for (written, expected) in [
            (
                "“Well,” she said—it’s 3.5% off...",
                "well she said it's 3.5% off",
            ),
            ("DON'T GO <unk> A-1", "DON'T GO <unk> A-1"),
            ("Yes [NOISE] - no.", "yes [NOISE] no"),
            ("¿Qué tal? « Peut-être ! »", "qué tal peut-être"),
            ("Ο Οδυσσέας ΉΡΘΕΣ;", "ο οδυσσέας ήρθες"),
            ("Привет, Мир!", "привет мир"),
            ("Işık, İzmir'de kaldı.", "ışık izmir'de kaldı"),
            ("你好，世界。", "你好世界"),
            ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
            ("مرحبا، كيف حالك؟", "مرحبا كيف حالك"),
        ] {
            let mut sentences = vec![written.to_owned(), "?!".to_owned()];
            normalize(&mut sentences);
            assert_eq!(sentences, [expected]);
        }
    }
}
