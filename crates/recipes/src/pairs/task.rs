//! Telling duplicates, as a task for the trainer.

use std::path::Path;

use anyhow::Result;
use candle_core::{Device, Tensor};
use rand::Rng;
use rand::seq::SliceRandom;
use refrain_models::{Siamese, SiameseKind};
use refrain_report::Figure;
use refrain_tensor::{Loss, Packed, Parameters, Seed};
use refrain_text::files::Pair;
use refrain_train::{Goal, Scores, Step, Tally, Task, TaskResult, save_model};

use super::corpus::is_duplicate;
use super::matcher::{BATCH, Description, Encoded, Matcher};
use crate::binary::Ranking;

/// The tally's lists of probabilities, by label.
const LISTS: [&str; 2] = ["different", "duplicate"];

pub(super) struct Example {
    pub id: String,
    pub questions: Encoded,
    pub is_duplicate: bool,
}

pub(super) struct PairTask {
    pub parameters: Parameters,
    pub model: Siamese,
    /// The same model on the same memory, without a graph.
    pub matcher: Matcher,
    pub train: Vec<Example>,
    pub valid: Vec<(Pair, Encoded)>,
}

impl PairTask {
    /// The probabilities of some validation pairs, with their labels.
    fn scored(&self, examples: impl Iterator<Item = usize> + Clone) -> Result<Vec<(f64, bool)>> {
        let pairs = examples.map(|example| &self.valid[example]);
        let questions: Vec<&[u32]> = pairs
            .clone()
            .flat_map(|(_, questions)| questions)
            .map(Vec::as_slice)
            .collect();
        Ok(self
            .matcher
            .probabilities(&questions)?
            .into_iter()
            .zip(pairs.map(|(pair, _)| is_duplicate(pair)))
            .collect())
    }
}

impl Task for PairTask {
    type Batch = (Packed, Tensor);

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Packing costs nothing, so batches need not be of one length.
    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let mut order: Vec<usize> = (0..self.train.len()).collect();
        order.shuffle(&mut seed.rng());
        order.chunks(batch_size).map(Vec::from).collect()
    }

    /// `concat` is not symmetric, so it sees each pair in either order.
    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        let may_swap = self.model.config().kind == SiameseKind::Concat;
        let questions = examples.iter().flat_map(|&example| {
            let [left, right] = self.train[example].questions.each_ref().map(Vec::as_slice);
            if may_swap && seed.at(example as u64).rng().random() {
                [right, left]
            } else {
                [left, right]
            }
        });
        let labels = examples
            .iter()
            .map(|&example| u32::from(self.train[example].is_duplicate));
        Ok((
            self.model.pack(&questions.collect::<Vec<_>>())?,
            Tensor::from_iter(labels, &Device::Cpu)?,
        ))
    }

    fn loss(&self, (ids, labels): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        Ok(self.model.loss(&ids, &labels, Some(step.seed()))?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        (0..self.valid.len())
            .collect::<Vec<_>>()
            .chunks(BATCH)
            .map(Vec::from)
            .collect()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        for (probability, label) in self.scored(examples.iter().copied())? {
            tally.extend(LISTS[usize::from(label)], [probability]);
        }
        Ok(())
    }

    fn scores(&self, tally: &Tally) -> Scores {
        let of = |label: bool| {
            tally
                .list(LISTS[usize::from(label)])
                .iter()
                .map(move |&probability| (probability, label))
        };
        let ranking = Ranking::new(of(false).chain(of(true)));
        let decisions = ranking.decide(ranking.best_threshold());
        let scores = [
            ("accuracy", decisions.accuracy),
            ("f1", decisions.f1),
            ("auc", ranking.auc()),
            (Tally::LOSS, ranking.log_loss()),
        ];
        scores.map(|(name, score)| (name.to_owned(), score)).into()
    }

    /// The area under the curve needs no threshold, and varies less by chance than accuracy does.
    fn goals(&self) -> Vec<Goal<'_>> {
        vec![
            Goal::Highest("auc"),
            Goal::Lowest(Tally::LOSS),
            Goal::Highest("accuracy"),
            Goal::Highest("f1"),
        ]
    }

    fn name(&self, example: usize) -> String {
        format!("pair {}", self.train[example].id)
    }

    fn size(&self, example: usize) -> usize {
        self.train[example]
            .questions
            .iter()
            .map(|ids| self.model.steps(ids.len()))
            .sum()
    }

    fn item(&self) -> &str {
        "token"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(super::figures::draw(
            self.valid.iter().map(|(pair, _)| pair),
            &self.scored(0..self.valid.len())?,
        ))
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        let threshold = Ranking::new(self.scored(0..self.valid.len())?).best_threshold();
        let description = Description {
            threshold,
            ..self.matcher.description.clone()
        };
        Ok(save_model(
            path,
            super::APPLICATION,
            description,
            &self.parameters,
        )?)
    }
}
