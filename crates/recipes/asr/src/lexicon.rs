//! The phones of words.

use std::collections::BTreeMap;
use std::path::Path;

use refrain_data::{lines, read_text};
use refrain_recipes_core::{Result, ensure_data};
use serde::{Deserialize, Serialize};

use crate::language::first_word;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Lexicon(BTreeMap<String, Listed>);

/// How often training says a word, and its pronunciations with spaces between the phones.
type Listed = (usize, Vec<String>);

impl Lexicon {
    /// Reads Kaldi's `lexicon.txt` and `lexiconp.txt`, or a CMU dictionary. If the transcripts
    /// are all in one case, its words are put in that case.
    pub fn read(path: &Path, texts: &[&str]) -> Result<Self> {
        let has = |case: fn(char) -> bool| texts.iter().any(|text| text.contains(case));
        let cases = (has(char::is_lowercase), has(char::is_uppercase));
        let mut words = BTreeMap::<String, Listed>::new();
        for (line, content) in (1..).zip(lines(&read_text(path)?).map(str::trim)) {
            let marks = [";;", "##", "# "];
            if content.is_empty() || marks.iter().any(|mark| content.starts_with(mark)) {
                continue;
            }
            let (word, rest) = first_word(content);
            let is_probability = |field: &&str| field.contains('.') && field.parse::<f64>().is_ok();
            let fields = rest.split_whitespace().skip_while(is_probability);
            let phones = Vec::from_iter(fields.take_while(|&field| field != "#")).join(" ");
            ensure_data!(
                !phones.is_empty(),
                "{}, line {line}: {word:?} has no phones; expected a word and its phones, with spaces between",
                path.display()
            );
            let variant = word.strip_suffix(')').and_then(|own| own.rsplit_once('('));
            let variant = variant.filter(|(_, number)| number.parse::<u8>().is_ok());
            let word = variant.map_or(&*word, |(word, _)| word);
            let word = match cases {
                _ if word.starts_with(['<', '[']) => word.into(),
                (true, false) => word.to_lowercase(),
                (false, true) => word.to_uppercase(),
                _ => word.into(),
            };
            words.entry(word).or_default().1.push(phones);
        }
        ensure_data!(!words.is_empty(), "{}: it has no words", path.display());
        for word in texts.iter().flat_map(|text| text.split_whitespace()) {
            if let Some((count, _)) = words.get_mut(word) {
                *count += 1;
            }
        }
        Ok(Self(words))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pronunciations(&self, word: &str) -> &[String] {
        self.0.get(word).map_or(&[], |(_, all)| all)
    }

    pub fn phones(&self) -> impl Iterator<Item = &str> {
        let pronunciations = self.0.values().flat_map(|(_, all)| all);
        pronunciations.flat_map(|phones| phones.split(' '))
    }

    /// The commonest first.
    pub fn words(&self) -> Vec<&str> {
        let mut words = Vec::from_iter(self.0.keys().map(String::as_str));
        words.sort_by_key(|&word| std::cmp::Reverse(self.0[word].0));
        words
    }
}
