//! Scoring a model on labelled pairs, beside simple baselines.

use std::collections::HashSet;

use rayon::prelude::*;
use refrain_data::Readable;
use refrain_recipes_core::{Result, ensure_settings};
use refrain_text::Normalizer;
use refrain_text::files::Pair;
use refrain_train::Progress;
use serde::Serialize;

use crate::corpus::{each_labelled, labelled};
use crate::description::BaselineRules;
use crate::encoder::Encoder;
use crate::grades::Grades;
use crate::labels::{Labels, is_duplicate};
use crate::lengths::Lengths;
use crate::matcher::{CHUNK, Matcher};
use crate::ranking::{Decisions, Ranking};
use crate::tokens::Encoded;

/// How well a model tells duplicates. It is the object that `eval --json` prints.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The number of pairs.
    pub count: usize,
    /// The results at the model's threshold.
    #[serde(flatten)]
    pub decisions: Decisions,
    /// The area under the ROC curve. NaN unless there are pairs of both kinds.
    pub auc: f64,
    /// The mean negative logarithm of the probability of the right label.
    pub log_loss: f64,
    /// The model's threshold.
    pub threshold: f64,
    /// What is reached without a model.
    pub baselines: Baselines,
}

/// Simple rules, fitted to the model's training pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Baselines {
    /// Always the more common label.
    pub majority: Decisions,
    /// A threshold on the share of all their words that the questions have in common.
    pub word_overlap: Decisions,
    /// A threshold on the cosine of the model's encoder, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoder: Option<Decisions>,
}

pub(crate) fn overlaps(pairs: &[Pair]) -> Vec<(f64, bool)> {
    let overlap = |pair: &Pair| {
        let texts = [&pair.left, &pair.right].map(|text| Normalizer::Unicode.apply(text));
        let [left, right] = texts.each_ref().map(|text| -> HashSet<&str> {
            let is_word = |token: &&str| token.contains(char::is_alphanumeric);
            text.split(' ').filter(is_word).collect()
        });
        let shared = left.intersection(&right).count();
        let all = (left.len() + right.len() - shared).max(1);
        (shared as f64 / all as f64, is_duplicate(pair))
    };
    pairs.par_iter().map(overlap).collect()
}

impl BaselineRules {
    pub fn fit(pairs: &[Pair]) -> Self {
        Self {
            majority: 2 * pairs.iter().filter(|pair| is_duplicate(pair)).count() > pairs.len(),
            overlap_threshold: Ranking::new(overlaps(pairs)).best_threshold(),
        }
    }
}

/// What is known of a pair with a label.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    /// The [value](Labels::value) of its label, and what the model, word overlap and any encoder alone say.
    pub truth: f64,
    pub model: f64,
    pub overlap: f64,
    pub alone: f64,
}

pub(crate) fn ranking(trials: &[Trial], of: fn(&Trial) -> f64) -> Ranking {
    Ranking::new(trials.iter().map(|own| (of(own), own.truth == 1.0)))
}

/// Hands pairs to its argument.
type Source<'a> = &'a dyn Fn(&mut dyn FnMut(Pair) -> Result<()>) -> Result<()>;

impl Matcher {
    /// Scores the labelled pairs of some files. `columns` is as for
    /// [`predict_files`](Self::predict_files).
    pub fn evaluate(
        &self,
        paths: &[impl Readable],
        columns: &[String],
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        self.evaluation(&self.try_files(paths, columns, progress)?)
    }

    /// Scores pairs in memory. Those without a label are named in a warning.
    pub fn evaluate_pairs(&self, pairs: &[Pair], progress: &dyn Progress) -> Result<Evaluation> {
        self.evaluation(&self.try_pairs(pairs, progress)?)
    }

    /// As [`evaluate`](Self::evaluate), for a model of graded scores or of classes.
    pub fn grade(
        &self,
        paths: &[impl Readable],
        columns: &[String],
        progress: &dyn Progress,
    ) -> Result<Grades> {
        Ok(self.grades(&self.try_files(paths, columns, progress)?))
    }

    /// The same for pairs in memory.
    pub fn grade_pairs(&self, pairs: &[Pair], progress: &dyn Progress) -> Result<Grades> {
        Ok(self.grades(&self.try_pairs(pairs, progress)?))
    }

    fn try_files(
        &self,
        paths: &[impl Readable],
        columns: &[String],
        progress: &dyn Progress,
    ) -> Result<Vec<Trial>> {
        let columns = self.columns(columns);
        self.try_all(progress, &|take| {
            each_labelled(paths, columns, self.labels(), progress, take)
        })
    }

    fn try_pairs(&self, pairs: &[Pair], progress: &dyn Progress) -> Result<Vec<Trial>> {
        self.try_all(progress, &|take| {
            let pairs = labelled(pairs.to_vec(), progress)?;
            pairs.into_iter().try_for_each(take)
        })
    }

    pub(crate) fn trials(&self, pairs: &[Pair], encoded: &[Encoded]) -> Result<Vec<Trial>> {
        let (labels, encoder) = (self.labels(), self.description.encoder.as_ref());
        let (said, overlaps) = (self.predict_encoded(pairs, encoded)?, overlaps(pairs));
        let trial = |(index, pair): (usize, &Pair)| {
            let alone = |own: &Encoder| labels.read(&own.alone(encoded[index].each_ref()))[1];
            Ok(Trial {
                truth: labels.value(pair)?,
                model: said[index].value,
                overlap: overlaps[index].0,
                alone: encoder.map_or(f64::NAN, alone),
            })
        };
        pairs.iter().enumerate().map(trial).collect()
    }

    fn try_all(&self, progress: &dyn Progress, read: Source) -> Result<Vec<Trial>> {
        if self.description.imported {
            progress.warn(refrain_recipes_core::UNFITTED);
        }
        let mut lengths = Lengths::default();
        let (mut trials, mut chunk) = (Vec::new(), Vec::new());
        let mut score = |chunk: &mut Vec<Pair>| {
            let encoded = self.encode(chunk)?;
            lengths.add(encoded.iter().flatten(), &self.description);
            trials.extend(self.trials(chunk, &encoded)?);
            progress.advance(chunk.drain(..).len(), "");
            Ok(())
        };
        progress.begin("scoring", 0);
        read(&mut |pair| {
            chunk.push(pair);
            match chunk.len() {
                CHUNK => score(&mut chunk),
                _ => Ok(()),
            }
        })?;
        score(&mut chunk)?;
        progress.end();
        lengths.report(&self.description, progress);
        Ok(trials)
    }

    fn evaluation(&self, trials: &[Trial]) -> Result<Evaluation> {
        ensure_settings!(
            self.labels().are_duplicates(),
            "this model gives graded scores or classes, which `Matcher::grade` scores"
        );
        let (description, rules) = (&self.description, self.description.baselines);
        let model = ranking(trials, |own| own.model);
        let overlap = ranking(trials, |own| own.overlap);
        let encoder = description.encoder.as_ref();
        Ok(Evaluation {
            count: trials.len(),
            decisions: model.decide(description.threshold),
            auc: model.auc(),
            log_loss: model.log_loss(),
            threshold: description.threshold,
            baselines: Baselines {
                majority: overlap.decide(if rules.majority { 0.0 } else { f64::INFINITY }),
                word_overlap: overlap.decide(rules.overlap_threshold),
                encoder: encoder.map(|own| ranking(trials, |own| own.alone).decide(own.threshold)),
            },
        })
    }

    pub(crate) fn grades(&self, trials: &[Trial]) -> Grades {
        let of = |said: &dyn Fn(&Trial) -> f64| {
            let pairs = trials.iter().map(|own| [said(own), own.truth]);
            Grades::of(self.labels(), &Vec::from_iter(pairs))
        };
        let mut grades = of(&|own| own.model);
        let (name, plain) = match self.labels() {
            Labels::Scores([low, high]) => {
                ("word_overlap", of(&|own| low + own.overlap * (high - low)))
            }
            _ => ("majority", of(&|_| 0.0)),
        };
        grades.baselines.insert(name.into(), plain.scores);
        if self.description.encoder.is_some() {
            let alone = of(&|own| own.alone).scores;
            grades.baselines.insert("encoder".into(), alone);
        }
        grades
    }
}
