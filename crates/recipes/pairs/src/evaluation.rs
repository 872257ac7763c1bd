//! Scoring a model on labelled pairs, beside two baselines.

use std::collections::HashSet;
use std::path::Path;

use rayon::prelude::*;
use refrain_recipes_core::Result;
use refrain_text::Normalizer;
use refrain_text::files::Pair;
use refrain_train::Progress;
use serde::Serialize;

use crate::corpus::{each_labelled, is_duplicate, labelled};
use crate::matcher::{BaselineRules, CHUNK, Encoded, Lengths, Matcher, encode};
use crate::ranking::{Decisions, Ranking};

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

/// Two simple rules, fitted to the model's training pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Baselines {
    /// Always the more common label.
    pub majority: Decisions,
    /// A threshold on the share of all their words that the questions have in common.
    pub word_overlap: Decisions,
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

impl Matcher {
    /// Scores the labelled pairs of some files. `columns` is as for
    /// [`predict_files`](Self::predict_files).
    pub fn evaluate(
        &self,
        paths: &[impl AsRef<Path>],
        columns: &[String],
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        self.score(progress, |take| {
            paths.iter().try_for_each(|path| {
                each_labelled(path.as_ref(), self.columns(columns), progress, &mut *take)
            })
        })
    }

    /// Scores pairs in memory. Those without a label are named in a warning.
    pub fn evaluate_pairs(&self, pairs: &[Pair], progress: &dyn Progress) -> Result<Evaluation> {
        self.score(progress, |take| {
            let pairs = labelled(pairs.to_vec(), progress)?;
            pairs.into_iter().try_for_each(take)
        })
    }

    /// The probability and the label of each pair.
    pub(crate) fn scored(&self, pairs: &[Pair], encoded: &[Encoded]) -> Result<Vec<(f64, bool)>> {
        let predictions = self.predict_encoded(pairs, encoded)?;
        let probabilities = predictions.iter().map(|prediction| prediction.probability);
        Ok(probabilities.zip(pairs.iter().map(is_duplicate)).collect())
    }

    /// Scores the pairs that `read` hands over.
    fn score(
        &self,
        progress: &dyn Progress,
        read: impl FnOnce(&mut dyn FnMut(Pair) -> Result<()>) -> Result<()>,
    ) -> Result<Evaluation> {
        if self.description.imported {
            progress.warn(refrain_recipes_core::UNFITTED);
        }
        let (description, mut lengths) = (&self.description, Lengths::default());
        let (mut scores, mut overlap, mut chunk) = (Vec::new(), Vec::new(), Vec::new());
        let mut score = |chunk: &mut Vec<Pair>| {
            let encoded = encode(&description.tokenizer, chunk)?;
            lengths.add(encoded.iter().flatten(), &description.network);
            scores.extend(self.scored(chunk, &encoded)?);
            overlap.extend(overlaps(chunk));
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
        lengths.report(&description.network, progress);

        let count = scores.len();
        let ranking = Ranking::new(scores);
        let overlap = Ranking::new(overlap);
        let rules = description.baselines;
        Ok(Evaluation {
            count,
            decisions: ranking.decide(description.threshold),
            auc: ranking.auc(),
            log_loss: ranking.log_loss(),
            threshold: description.threshold,
            baselines: Baselines {
                majority: overlap.decide(if rules.majority { 0.0 } else { f64::INFINITY }),
                word_overlap: overlap.decide(rules.overlap_threshold),
            },
        })
    }
}
