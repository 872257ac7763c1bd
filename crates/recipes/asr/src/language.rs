//! The files of language models: sentences, ARPA models and word lists.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use refrain_audio::{Listing, Reading, Subset, kaldi, tidy};
use refrain_data::{Lines, lines, read_text};
use refrain_decode::LanguageModel;
use refrain_recipes_core::{Error, Result, ensure_data, fault};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;
use unicode_normalization::UnicodeNormalization;

use crate::corpus::name;
use crate::keep_subsets;
use crate::vocabulary::Vocabulary;

/// The sentences of corpora, of Kaldi `text` files, and of `.txt` files with one on each line.
pub fn read_sentences(paths: &[impl AsRef<Path>], progress: &dyn Progress) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let text = match path.is_dir() {
            true => path.join("text"),
            false => path.into(),
        };
        let is_kaldi = text.ends_with("text") || text.to_string_lossy().ends_with(".trans.txt");
        let extension = path.extension().unwrap_or_default();
        let mut sentences = if text.is_file() && is_kaldi {
            kaldi::read_transcripts(text)?
        } else if extension.eq_ignore_ascii_case("txt") {
            lines(&read_text(path)?).map(tidy).collect()
        } else {
            let mut utterances = Listing::read(path, Reading::default())?.sound()?;
            keep_subsets(&mut utterances, &[Subset::Train], progress);
            let without = utterances.iter().filter(|own| own.text.is_none());
            let without = Vec::from_iter(without.map(name));
            if (1..utterances.len()).contains(&without.len()) {
                let (count, names) = (counted(without.len(), "utterance"), a_few(&without));
                progress.warn(&format!(
                    "leaving out {count} without a transcript: {names}"
                ));
            }
            utterances.into_iter().filter_map(|own| own.text).collect()
        };
        sentences.retain(|sentence| !sentence.is_empty());
        let path = path.display();
        ensure_data!(!sentences.is_empty(), "{path}: it has no transcripts");
        all.extend(sentences);
    }
    Ok(all)
}

pub(crate) fn read_model(path: &Path) -> Result<LanguageModel> {
    let unreadable = Error::reading(path);
    let mut file = BufReader::new(File::open(path).map_err(&unreadable)?);
    let head = file.fill_buf().map_err(&unreadable)?;
    ensure_data!(
        !head.starts_with(b"mmap lm "),
        "{}: it is in KenLM's binary format; give the ARPA file that it was made from",
        path.display()
    );
    let input = refrain_data::unpacked(file).map_err(&unreadable)?;
    let mut failure = None;
    let lines =
        Lines::new(path, input).map_while(|line| line.map_err(|error| failure = Some(error)).ok());
    let composed = lines.map(|line| match line.is_ascii() {
        true => line,
        false => line.nfc().collect(),
    });
    let model = LanguageModel::from_arpa(composed);
    failure.map_or(Ok(()), Err)?;
    model.map_err(|cause| fault!(Data, "{}, {cause}", path.display()))
}

/// The first field of each line, so that a lexicon or a `words.txt` serves too.
pub(crate) fn read_words(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let words = lines(&text).map(|line| first_word(line).0);
    Ok(words.filter(|word| !word.is_empty()).collect())
}

/// The first field of a line, which a no-break space does not end, and the rest.
pub(crate) fn first_word(line: &str) -> (String, String) {
    let ends = |own: char| own.is_whitespace() && !matches!(own, '\u{A0}' | '\u{202F}');
    let (word, rest) = line.trim().split_once(ends).unwrap_or((line, ""));
    (word.trim().nfc().collect(), tidy(rest))
}

/// Fails if the model can output next to none of a file's words, and warns if it lacks most.
pub(crate) fn check_words<'a>(
    path: &Path,
    words: impl Iterator<Item = &'a str>,
    vocabulary: &Vocabulary,
    progress: &dyn Progress,
) -> Result<()> {
    let (known, unknown): (Vec<_>, Vec<_>) = words.partition(|word| vocabulary.spell(word).is_ok());
    let quoted = unknown.iter().take(3).map(|word| format!("{word:?}"));
    let examples = a_few(&Vec::from_iter(quoted));
    let (path, total) = (path.display(), known.len() + unknown.len());
    ensure_data!(total > 0, "{path}: it has no words");
    ensure_data!(
        !known.is_empty(),
        "{path}: the model can output none of its words, such as {examples}; check their case"
    );
    if unknown.len() > known.len() {
        let (lacking, total) = (unknown.len(), counted(total, "word"));
        progress.warn(&format!(
            "{path}: the model cannot output {lacking} of its {total}, such as {examples}"
        ));
    }
    Ok(())
}
