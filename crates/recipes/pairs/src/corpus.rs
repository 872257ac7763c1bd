//! Reading labelled pairs.

use refrain_data::Readable;
use refrain_recipes_core::{Error, Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_text::files::{Columns, Pair, PairReader};
use refrain_train::{Overrides, Progress};

use crate::Settings;
use crate::labels::{LabelKind, Labels, is_labelled, is_minus_one, read_signs};

/// Pairs with labels, to train and to validate on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Corpus {
    /// The training pairs.
    pub train: Vec<Pair>,
    /// The validation pairs. With none, part of the training ones are held out.
    pub valid: Vec<Pair>,
}

/// Fails unless a pair of `data` has a label of this kind.
fn check(pair: &Pair, labels: &Labels, data: &impl Readable, reader: &PairReader) -> Result<()> {
    match labels.value(pair) {
        Ok(_) => Ok(()),
        Err(_) if labels.are_duplicates() => Err(reader.refusal(pair).into()),
        Err(error) => Err(error.at(data.path().display())),
    }
}

/// Hands each pair of some `files` that has a label to `take`. The others are named in a warning.
pub(crate) fn each_labelled(
    files: &[impl Readable],
    columns: Columns,
    labels: &Labels,
    progress: &dyn Progress,
    mut take: impl FnMut(Pair) -> Result<()>,
) -> Result<()> {
    let is_none = |name: &String| name.eq_ignore_ascii_case("none");
    // -1 says no where all other labels say yes. Only the last pair shows that, so its refusal waits.
    let (mut refusal, mut has_yes, mut has_other) = (None, false, false);
    for data in files {
        let mut reader = PairReader::open_any(data, columns, false)?;
        reader.keeps_none = matches!(labels, Labels::Classes(names) if names.iter().any(is_none));
        each_in(&mut reader, data, progress, |mut pair, reader| {
            match pair.label {
                Some(true) => has_yes = true,
                None if labels.are_duplicates() && is_minus_one(&pair) => {
                    refusal.get_or_insert_with(|| reader.refusal(&pair));
                    pair.label = Some(false);
                }
                _ => has_other = true,
            }
            refusal.take_if(|_| has_other).map_or(Ok(()), Err)?;
            check(&pair, labels, data, reader)?;
            take(pair)
        })?;
    }
    Ok(refusal.filter(|_| !has_yes).map_or(Ok(()), Err)?)
}

/// The pairs of a file without a column of labels are duplicates.
fn each_in(
    reader: &mut PairReader,
    data: &impl Readable,
    progress: &dyn Progress,
    mut take: impl FnMut(Pair, &PairReader) -> Result<()>,
) -> Result<()> {
    let (mut labelled, mut unlabelled, is_bare) = (0, Vec::new(), reader.label_column().is_none());
    while let Some(mut pair) = reader.next().transpose()? {
        pair.label = pair.label.or(is_bare.then_some(true));
        if is_labelled(&pair) {
            labelled += 1;
            take(pair, reader)?;
        } else {
            unlabelled.push(pair.line.to_string());
        }
    }
    let path = data.path().display();
    if is_bare {
        progress.warn(&format!(
            "{path}: it has no column of labels, so every pair is taken for a duplicate"
        ));
    }
    ensure_data!(labelled > 0, "{path}: it has no pair with a label");
    if !unlabelled.is_empty() {
        let (count, lines) = (counted(unlabelled.len(), "pair"), a_few(&unlabelled));
        progress.warn(&format!(
            "{path}: skipping {count} without a label, on line {lines}"
        ));
    }
    Ok(())
}

/// The same for pairs in memory.
pub(crate) fn labelled(mut pairs: Vec<Pair>, progress: &dyn Progress) -> Result<Vec<Pair>> {
    let unlabelled = pairs.extract_if(.., |pair| !is_labelled(pair));
    let others = Vec::from_iter(unlabelled.map(|pair| pair.id));
    ensure_data!(!pairs.is_empty(), "no pair has a label");
    if !others.is_empty() {
        let (count, ids) = (counted(others.len(), "pair"), a_few(&others));
        progress.warn(&format!("skipping {count} without a label: {ids}"));
    }
    read_signs(&mut pairs);
    Ok(pairs)
}

impl Corpus {
    /// The data that a run's settings name, or else the [`sample`](Self::sample).
    pub fn read(overrides: &Overrides, progress: &dyn Progress) -> Result<Self> {
        let run = overrides.run()?;
        Self::read_from(&run.data, run.valid.as_slice(), overrides, progress)
    }

    /// The same for these files or tables.
    pub fn read_from<R: Readable>(
        data: &[R],
        valid: &[R],
        overrides: &Overrides,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let text = overrides.apply(&Settings::default())?.text;
        let columns = match &text.columns[..] {
            [] => Columns::Preferred(&[]),
            given => Columns::Given(given),
        };
        let read = |all: &[R], pairs: &mut Vec<Pair>| {
            let mut readers = Vec::new();
            for data in all {
                let (mut reader, first) = (PairReader::open_any(data, columns, true)?, pairs.len());
                reader.keeps_none = text.labels == Some(LabelKind::Classes);
                each_in(&mut reader, data, progress, |pair, _| {
                    pairs.push(pair);
                    Ok(())
                })?;
                readers.push((reader, first..pairs.len()));
            }
            read_signs(pairs);
            Ok::<_, Error>(readers)
        };
        let mut corpus = Self::default();
        if data.is_empty() {
            progress.note("no data given, so using the built-in sample: synthetic questions, generated from templates");
            corpus = Self::sample();
        }
        if !valid.is_empty() {
            corpus.valid.clear();
        }
        let of_train = (data, read(data, &mut corpus.train)?, &corpus.train);
        let of_valid = (valid, read(valid, &mut corpus.valid)?, &corpus.valid);
        // The files are at hand here, so a label of another kind is named with its place.
        let kind = text.labels.unwrap_or_else(|| LabelKind::of(&corpus.train));
        let labels = Labels::fit(kind, &corpus.train)?;
        for (files, readers, pairs) in [of_train, of_valid] {
            for (data, (reader, own)) in files.iter().zip(readers) {
                for pair in &pairs[own] {
                    check(pair, &labels, data, &reader)?;
                }
            }
        }
        Ok(corpus)
    }

    /// The embedded sample: synthetic questions, generated from templates.
    pub fn sample() -> Self {
        let mut corpus = Self::default();
        for pair in refrain_assets::question_pairs() {
            let labelled = Pair::new(pair.id, [pair.left, pair.right], Some(pair.is_duplicate));
            match pair.held_out {
                true => corpus.valid.push(labelled),
                false => corpus.train.push(labelled),
            }
        }
        corpus
    }
}

#[cfg(test)]
mod tests {
    use refrain_data::Table;
    use refrain_train::Quiet;

    use super::*;

    fn table(labels: &[&str]) -> [Table; 1] {
        let rows = labels.iter().map(|label| format!("Why?,How?,{label}\n"));
        let text = format!("question1,question2,label\n{}", rows.collect::<String>());
        [Table::parse(std::path::Path::new("f"), &text, &[]).unwrap()]
    }

    fn trained(labels: &[&str]) -> Vec<Pair> {
        let corpus = Corpus::read_from(&table(labels), &[], &Overrides::default(), &Quiet);
        corpus.unwrap().train
    }

    /// The labels as a model of duplicates is scored on them.
    fn scored(labels: &[&str]) -> Result<Vec<Option<bool>>> {
        let (columns, mut found) = (Columns::Preferred(&[]), Vec::new());
        let take = |pair: Pair| {
            found.push(pair.label);
            Ok(())
        };
        each_labelled(&table(labels), columns, &Labels::Duplicates, &Quiet, take)?;
        Ok(found)
    }

    #[test]
    fn minus_one_says_no_where_all_other_labels_say_yes() {
        let signed = ["-1", "1", "-1.0", "1"];
        let expected = [false, true, false, true].map(Some);
        let mut pairs = trained(&signed);
        assert_eq!(LabelKind::of(&pairs), LabelKind::Duplicates);
        assert!(pairs.iter().map(|pair| pair.label).eq(expected));
        assert_eq!(scored(&signed).unwrap(), expected);
        let classes = Labels::Classes(vec!["-1".into(), "1".into()]);
        assert_eq!(Labels::fit(LabelKind::Classes, &pairs).unwrap(), classes);

        pairs[0].label = None;
        pairs[2].label = None;
        let in_memory = labelled(pairs, &Quiet).unwrap();
        assert!(in_memory.iter().map(|pair| pair.label).eq(expected));
    }

    #[test]
    fn minus_one_is_no_answer_beside_zero_or_alone() {
        let three = ["-1", "1", "0", "-1", "1", "0"];
        assert_eq!(LabelKind::of(&trained(&three)), LabelKind::Classes);
        for labels in [&three[..], &["-1", "-1"]] {
            let message = scored(labels).unwrap_err().to_string();
            assert!(message.contains("\"-1\" in column"), "{message}");
        }
    }
}
