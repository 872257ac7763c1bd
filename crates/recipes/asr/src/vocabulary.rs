//! The symbols that a CTC model can output.

use std::collections::BTreeSet;

use refrain_decode::{Alphabet, Role};
use refrain_models::Acoustic;
use refrain_recipes_core::Result;
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::lexicon::Lexicon;
use crate::spelling::Spelling;
use crate::{OutputSettings, Units};

const FIRST_SYMBOL: u32 = Acoustic::BLANK + 1;
const SPACE: &str = " ";
/// What a piece that begins a word begins with.
const WORD_START: char = '▁';

impl Units {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Chars => "character",
            Self::Words => "word",
            Self::Bpe => "piece",
            Self::Phones => "phone",
        }
    }
}

/// Symbol `i` is class `i + 1`, after CTC's blank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Vocabulary {
    pub units: Units,
    /// In ascending order.
    pub symbols: Vec<String>,
    #[serde(default, skip_serializing_if = "Lexicon::is_empty")]
    pub lexicon: Lexicon,
    /// Without one, transcripts are taken as they are written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spelling: Option<Spelling>,
}

impl Vocabulary {
    pub fn of(settings: &OutputSettings, lexicon: Lexicon, texts: &[&str]) -> Result<Self> {
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        let mut symbols: BTreeSet<String> = match settings.units {
            Units::Chars => words.flat_map(str::chars).map(String::from).collect(),
            Units::Words => words.map(String::from).collect(),
            Units::Bpe => BTreeSet::from_iter(refrain_text::word_pieces(texts, settings.pieces)?),
            Units::Phones => lexicon.phones().map(String::from).collect(),
        };
        if matches!(settings.units, Units::Chars | Units::Phones) {
            symbols.insert(SPACE.into());
        }
        Ok(Self {
            units: settings.units,
            symbols: symbols.into_iter().collect(),
            lexicon,
            spelling: None,
        })
    }

    /// A transcript as the model would write it.
    pub fn normalized(&self, text: &str) -> String {
        self.spelling
            .map_or_else(|| text.to_owned(), |spelling| spelling.apply(text))
    }

    /// This vocabulary with the symbols of `earlier` too, if its units are the same.
    pub fn joined(mut self, earlier: &Self) -> Self {
        if earlier.units == self.units {
            self.symbols.extend_from_slice(&earlier.symbols);
        }
        self.symbols.sort_unstable();
        self.symbols.dedup();
        self
    }

    /// For each class, the one that means the same in `earlier`.
    pub fn classes_in(&self, earlier: &Self) -> Vec<Option<usize>> {
        let is_alike = earlier.units == self.units;
        let class = |symbol: &String| Some(earlier.class(symbol).filter(|_| is_alike)? as usize);
        let mut classes = vec![Some(Acoustic::BLANK as usize)];
        classes.extend(self.symbols.iter().map(class));
        classes
    }

    pub fn classes(&self) -> usize {
        self.symbols.len() + FIRST_SYMBOL as usize
    }

    /// The class between words, for units that have one.
    pub fn space(&self) -> Option<u32> {
        self.class(SPACE)
    }

    fn class(&self, symbol: &str) -> Option<u32> {
        let order = |known: &String| known.as_str().cmp(symbol);
        Some(self.symbols.binary_search_by(order).ok()? as u32 + FIRST_SYMBOL)
    }

    /// The classes of a word, or the part of it that the model lacks. Pieces are as long as can
    /// be, and phones are those of the first pronunciation.
    pub fn spell(&self, word: &str) -> Result<Vec<u32>, String> {
        let class = |symbol: &str| self.class(symbol).ok_or_else(|| symbol.to_owned());
        match self.units {
            Units::Chars => word.split_inclusive(|_| true).map(class).collect(),
            Units::Words => Ok(vec![class(word)?]),
            Units::Phones => {
                let phones = self.lexicon.pronunciations(word).first().ok_or(word)?;
                phones.split(' ').map(class).collect()
            }
            Units::Bpe => {
                let (marked, mut classes) = (format!("{WORD_START}{word}"), Vec::new());
                let mut rest = marked.as_str();
                while let Some(first) = rest.chars().next() {
                    let letters = rest.char_indices().rev();
                    let mut ends = letters.map(|(start, last)| start + last.len_utf8());
                    let piece = |end| Some((self.class(&rest[..end])?, end));
                    let (class, end) = ends.find_map(piece).ok_or(first)?;
                    classes.push(class);
                    rest = &rest[end..];
                }
                Ok(classes)
            }
        }
    }

    /// The classes of `text`, or the first part of it that the model lacks.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, String> {
        let words = text.split_whitespace().map(|word| self.spell(word));
        let words: Vec<_> = words.collect::<Result<_, _>>()?;
        Ok(words.join(self.space().as_slice()))
    }

    /// Names what the model cannot output of `references`, as when their case differs.
    pub fn warn_of_unknown(&self, references: &[&str], progress: &dyn Progress) {
        let is_spelt = matches!(self.units, Units::Chars | Units::Bpe);
        let words = references.iter().flat_map(|text| text.split_whitespace());
        let parts = BTreeSet::from_iter(words.flat_map(|word| word.split_inclusive(|_| is_spelt)));
        let unknown = parts.into_iter().filter(|part| self.spell(part).is_err());
        let unknown = Vec::from_iter(unknown.map(|part| format!("{part:?}")));
        if !unknown.is_empty() {
            let count = counted(unknown.len(), if is_spelt { "character" } else { "word" });
            progress.warn(&format!(
                "the transcripts to score have {count} that the training ones lack: {}; those count as errors, and their utterances have no loss",
                a_few(&unknown)
            ));
        }
    }

    /// What each class adds to a word's [`spellings`](Self::spellings).
    pub fn alphabet(&self) -> Alphabet {
        let mut classes = vec![(String::new(), Role::Inside)];
        for symbol in &self.symbols {
            classes.push(match (self.units, symbol.strip_prefix(WORD_START)) {
                (Units::Words, _) => (symbol.clone(), Role::Whole),
                (Units::Bpe, Some(rest)) => (rest.into(), Role::First),
                _ if symbol == SPACE => (String::new(), Role::First),
                (Units::Phones, _) => (format!("{symbol} "), Role::Inside),
                _ => (symbol.clone(), Role::Inside),
            });
        }
        Alphabet::new(classes, Acoustic::BLANK as usize)
    }

    /// The text of each class, with a space where a word begins.
    pub fn pieces(&self) -> Vec<String> {
        let piece = |symbol: &String| match self.units {
            Units::Words | Units::Phones => format!(" {symbol}"),
            _ => symbol.replace(WORD_START, SPACE),
        };
        let pieces = self.symbols.iter().map(piece);
        [String::new()].into_iter().chain(pieces).collect()
    }

    /// Each of `words` with each way to spell it in the [`alphabet`](Self::alphabet).
    pub fn spellings<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Vec<(String, String)> {
        let spellings = |word: &str| match self.units {
            Units::Phones => {
                let all = self.lexicon.pronunciations(word).iter();
                Vec::from_iter(all.map(|phones| (word.into(), format!("{phones} "))))
            }
            _ => vec![(word.into(), word.into())],
        };
        words.into_iter().flat_map(spellings).collect()
    }
}

#[cfg(test)]
mod tests {
    use refrain_decode::Decoder;

    use super::*;
    use crate::transcriber::text_of;

    #[test]
    fn text_comes_back_with_single_spaces() {
        for (units, length) in [(Units::Chars, 6), (Units::Words, 2), (Units::Bpe, 4)] {
            let settings = OutputSettings {
                units,
                ..OutputSettings::default()
            };
            let vocabulary =
                Vocabulary::of(&settings, Lexicon::default(), &["añb 一二", "añb", ""]).unwrap();
            let encoded = vocabulary.encode(" 一二\u{a0}\tañb ").unwrap();
            assert_eq!(encoded.len(), length);
            let row = |best: u32| {
                (0..vocabulary.classes() as u32)
                    .map(move |class| if class == best { 0.0 } else { -9.0 })
            };
            let words = Decoder::greedy(vocabulary.alphabet())
                .decode(&Vec::from_iter(encoded.into_iter().flat_map(row)));
            assert_eq!(text_of(&words.unwrap()), "一二 añb");
            assert_eq!(
                (vocabulary.encode("z"), vocabulary.encode(" ")),
                (Err("z".into()), Ok(vec![]))
            );
        }
    }
}
