//! The symbols that a model can output.

use std::collections::BTreeSet;

use refrain_models::Acoustic;
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

/// What a model outputs, one at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Units {
    /// Characters, the space included. The model can spell words that it has not heard.
    #[default]
    Chars,
    /// Whole words: for a small, closed vocabulary.
    Words,
}

impl Units {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Chars => "character",
            Self::Words => "word",
        }
    }

    /// The symbols of `text`. Any run of white space is one break between words.
    pub(super) fn split(self, text: &str) -> Vec<&str> {
        let words = text.split_whitespace();
        match self {
            Self::Words => words.collect(),
            Self::Chars => words
                .flat_map(|word| [" "].into_iter().chain(word.split_inclusive(|_| true)))
                .skip(1)
                .collect(),
        }
    }
}

/// Symbol `i` is class `i + 1`, after CTC's blank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Vocabulary {
    units: Units,
    /// In ascending order.
    symbols: Vec<String>,
}

const FIRST_SYMBOL: u32 = Acoustic::BLANK + 1;

impl Vocabulary {
    pub fn of(units: Units, texts: &[&str]) -> Self {
        let symbols: BTreeSet<&str> = texts.iter().flat_map(|text| units.split(text)).collect();
        Self {
            units,
            symbols: symbols.into_iter().map(String::from).collect(),
        }
    }

    pub fn units(&self) -> Units {
        self.units
    }

    /// This vocabulary with the symbols of `earlier` too, if its units are the same.
    pub fn joined(mut self, earlier: &Self) -> Self {
        self.symbols.extend(
            earlier
                .symbols
                .iter()
                .filter(|_| earlier.units == self.units)
                .cloned(),
        );
        self.symbols.sort_unstable();
        self.symbols.dedup();
        self
    }

    /// For each class, the one that means the same in `earlier`.
    pub fn classes_in(&self, earlier: &Self) -> Vec<Option<u32>> {
        let symbols = self.symbols.iter().map(|symbol| {
            earlier
                .class(symbol)
                .filter(|_| earlier.units == self.units)
        });
        [Some(Acoustic::BLANK)].into_iter().chain(symbols).collect()
    }

    pub fn classes(&self) -> usize {
        self.symbols.len() + FIRST_SYMBOL as usize
    }

    /// The classes of `text`, or `None` if it has an unknown symbol.
    pub fn encode(&self, text: &str) -> Option<Vec<u32>> {
        self.units
            .split(text)
            .into_iter()
            .map(|symbol| self.class(symbol))
            .collect()
    }

    fn class(&self, symbol: &str) -> Option<u32> {
        let index = self
            .symbols
            .binary_search_by(|known| known.as_str().cmp(symbol))
            .ok()?;
        Some(index as u32 + FIRST_SYMBOL)
    }

    /// Names the symbols of `references` that the model cannot output, as when their case differs.
    pub fn warn_of_unknown(&self, references: &[&str], progress: &dyn Progress) {
        let symbols: BTreeSet<&str> = references
            .iter()
            .flat_map(|text| self.units.split(text))
            .collect();
        let unknown = symbols
            .into_iter()
            .filter(|symbol| self.class(symbol).is_none());
        let unknown: Vec<String> = unknown.map(|symbol| format!("{symbol:?}")).collect();
        if !unknown.is_empty() {
            let count = counted(unknown.len(), self.units.noun());
            progress.warn(&format!(
                "the transcripts to score have {count} that the training ones lack: {}",
                a_few(&unknown)
            ));
        }
    }

    /// The text of `classes`, which are symbols' and not the blank.
    pub fn decode(&self, classes: impl Iterator<Item = usize>) -> String {
        let symbols: Vec<&str> = classes
            .map(|class| self.symbols[class - FIRST_SYMBOL as usize].as_str())
            .collect();
        let text = symbols.join(if self.units == Units::Words { " " } else { "" });
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_with_single_spaces() {
        for (units, classes, length) in [(Units::Chars, 7, 6), (Units::Words, 3, 2)] {
            let vocabulary = Vocabulary::of(units, &["añb  一二", ""]);
            let encoded = vocabulary.encode(" 一二\u{a0}\tañb ").unwrap();
            assert_eq!((vocabulary.classes(), encoded.len()), (classes, length));
            assert_eq!(
                vocabulary.decode(encoded.into_iter().map(|class| class as usize)),
                "一二 añb"
            );
            assert_eq!(
                (vocabulary.encode("z"), vocabulary.encode(" ")),
                (None, Some(vec![]))
            );
        }
    }
}
