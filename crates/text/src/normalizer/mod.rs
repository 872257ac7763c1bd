//! From a text as it was typed to its tokens.

mod quora;
mod unicode;

use serde::{Deserialize, Serialize};

/// A way to clean a text and cut it into tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Normalizer {
    /// Folds case, width and typographic marks, expands English contractions, and keeps every
    /// script. Each punctuation mark is a token.
    #[default]
    Unicode,
    /// The cleaning that is common in notebooks for Quora's data, with its quirks. It keeps only
    /// ASCII letters, digits and a few marks.
    Quora,
    /// Leaves the text as it is, for a tokenizer that has its own.
    None,
}

impl Normalizer {
    /// `word` with the case and the characters that it would have as a token.
    pub(crate) fn fold(self, word: &str) -> String {
        match self {
            Self::Unicode => unicode::fold(word),
            Self::Quora => word.to_lowercase(),
            Self::None => word.to_owned(),
        }
    }

    /// The tokens of `text`, with one space between each two.
    pub fn apply(self, text: &str) -> String {
        let spaced = match self {
            Self::Unicode => return unicode::normalize(text),
            Self::Quora => &quora::normalize(text),
            Self::None => text,
        };
        spaced.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unicode_keeps_every_script_and_expands_contractions() {
        for (text, expected) in [
            ("", ""),
            ("???", "? ? ?"),
            ("n/a", "n / a"),
            (
                "“Why CAN’T I?” won't, don´t",
                "\" why can not i ? \" will not , do not",
            ),
            (
                "It's Ann's; we'd've, I'm, cannot",
                "it is ann 's ; we would have , i am , can not",
            ),
            (
                "O'Neil’s 'rock' — the 90's",
                "o'neil 's ' rock ' - the 90 's",
            ),
            (
                "ＳＴＲＡẞＥ Cafe\u{301} ΟΔΟΣ οδος",
                "strasse café οδοσ οδοσ",
            ),
            ("भारत की राजधानी क्या है?", "भारत की राजधानी क्या है ?"),
            ("2pac's 5 's' key", "2pac 's 5 ' s ' key"),
            ("什么是AI？", "什 么 是 ai ?"),
            (
                "U.S.A. or U.S costs $1,000.50.Why:no",
                "u.s.a. or u.s. costs $ 1,000.50 . why : no",
            ),
            (
                "soft\u{ad}ware\u{200b}bug\t\n\0x\u{a0}👍🏽",
                "software bug x 👍🏽",
            ),
        ] {
            assert_eq!(Normalizer::Unicode.apply(text), expected);
        }
    }

    #[test]
    fn quora_keeps_its_quirks() {
        for (text, expected) in [
            (
                "What's Ann's? I can't; won't",
                "what is ann i cannot ; wo not",
            ),
            ("a<b>c: 5k, 10km", "a<b c : 5000 10000m"),
            (
                "in the U.S. on 9/11 now, e.g. E-mail",
                "in the american on911now eg email",
            ),
            ("U.S. raj kumar's 'sad' café", "u s rajkumar ad caf"),
            ("x^2+1=y-3! भारत", "x ^ 2 + 1 = y - 3 !"),
        ] {
            assert_eq!(Normalizer::Quora.apply(text), expected);
        }
    }
}
