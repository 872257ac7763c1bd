//! Learning labels, as a task for the trainer.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rand::Rng;
use rand_distr::StandardNormal;
use refrain_data::length_buckets;
use refrain_models::{Per, Tagger};
use refrain_recipes_core::Result;
use refrain_recipes_core::batches::{by_length, pack, pack_labels};
use refrain_report::Figure;
use refrain_tensor::{CrossEntropy, Loss, Packed, Parameters, Seed};
use refrain_train::{Goal, Progress, Quiet, Scores, Step, Tally, Task, TaskResult, save_model};

use crate::decisions::{decide, matching_offsets};
use crate::labeler::BATCH_STEPS;
use crate::recordings::Recordings;
use crate::{APPLICATION, Labeler, Metrics, Predictions, TaggingSettings};

/// The label of what is masked.
const UNSCORED: i64 = -1;
/// The tally's list of each item's scored class, followed by its log-probabilities.
const ITEMS: &str = "items";
/// The most steps × classes² of the training recordings that labels are matched on.
const MOST_MATCHED: usize = 1 << 20;
/// The held-out recordings that the run's report draws.
const MOST_DRAWN: usize = 8;

/// A recording as the network reads it.
pub(crate) struct Encoded {
    pub recording: usize,
    pub rows: Vec<f32>,
}

/// A training example: one of the equal parts of a recording.
pub(crate) struct Piece {
    /// Its place among the training recordings.
    pub of: usize,
    pub part: usize,
    pub parts: usize,
}

pub(crate) struct TaggerTask {
    pub parameters: Parameters,
    pub model: Tagger,
    /// The same model on the same memory, without a graph.
    pub labeler: Labeler,
    pub recordings: Arc<Recordings>,
    pub settings: TaggingSettings,
    pub weights: Vec<f32>,
    pub match_counts: bool,
    /// The recordings that every epoch trains on, and then the held-out ones that a refit adds.
    pub train: Vec<Encoded>,
    pub pieces: Vec<Piece>,
    /// The number of the former recordings.
    pub own: usize,
    pub valid: Vec<Encoded>,
}

impl TaggerTask {
    fn length(&self, encoded: &Encoded) -> usize {
        self.recordings.dataset.sites[encoded.recording].len()
    }

    /// A piece's steps. Each epoch moves a recording's cuts by up to half a piece.
    fn steps(&self, piece: &Piece, seed: Seed) -> Range<usize> {
        let length = self.length(&self.train[piece.of]);
        let mut rng = seed.named("cuts").at(piece.of as u64).rng();
        let shift = rng.random_range(-0.5..0.5);
        let cut = |part: usize| match part {
            0 => 0,
            _ if part == piece.parts => length,
            _ => (((part as f64 + shift) * length as f64 / piece.parts as f64) as usize)
                .clamp(part, length - (piece.parts - part)),
        };
        cut(piece.part)..cut(piece.part + 1)
    }

    fn disturb(&self, rows: &mut [f32], seed: Seed) {
        let (encoder, mut rng) = (&self.labeler.description.encoder, seed.rng());
        let mut draw = |deviation: f64| match deviation > 0.0 {
            true => deviation as f32 * rng.sample::<f32, _>(StandardNormal),
            false => 0.0,
        };
        let width = encoder.width();
        for place in encoder.measured(&self.recordings.dataset.layout) {
            let offset = draw(self.settings.drift);
            for value in rows[place..].iter_mut().step_by(width) {
                *value += offset + draw(self.settings.noise);
            }
        }
    }

    /// The model as it is now, with the offsets that suit it on training recordings.
    fn matched(&self) -> Result<Labeler> {
        let (mut labeler, classes) = (self.labeler.clone(), self.weights.len());
        if !self.match_counts {
            return Ok(labeler);
        }
        let (own, width) = (&self.train[..self.own], labeler.description.encoder.width());
        let steps: usize = own.iter().map(|encoded| self.length(encoded)).sum();
        let most = (MOST_MATCHED / classes.pow(2)).clamp(1, BATCH_STEPS);
        let chosen = Vec::from_iter(own.iter().step_by(steps.div_ceil(most)));
        let end = |encoded| self.length(encoded).min(most) * width;
        let rows = Vec::from_iter(chosen.iter().map(|encoded| &encoded.rows[..end(encoded)]));
        let (mut scores, mut counts) = (Vec::new(), vec![0; classes]);
        for (encoded, own) in chosen.iter().zip(labeler.log_probabilities(&rows)?) {
            let labels = &self.recordings.labels[encoded.recording];
            for (label, row) in labels.iter().zip(own.chunks_exact(classes)) {
                if let Some(label) = label {
                    counts[*label as usize] += 1;
                    scores.extend_from_slice(row);
                }
            }
        }
        labeler.description.offsets = matching_offsets(&scores, &counts);
        Ok(labeler)
    }

    pub fn predictions(&self, chosen: &[usize], progress: &dyn Progress) -> Result<Predictions> {
        let labeler = self.matched()?;
        labeler.predictions(&self.recordings, chosen, progress)
    }

    pub fn held_out(&self, progress: &dyn Progress) -> Result<Predictions> {
        let recordings = Vec::from_iter(self.valid.iter().map(|encoded| encoded.recording));
        self.predictions(&recordings, progress)
    }
}

impl Task for TaggerTask {
    type Batch = (Packed, Packed);

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        // Packing makes a ragged batch free, and recordings of one length often share a label.
        let own = self.pieces.partition_point(|piece| piece.of < self.own);
        length_buckets(&vec![1; own], batch_size, seed)
    }

    fn refit_batches(&self, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        (self.train.len() > self.own)
            .then(|| length_buckets(&vec![1; self.pieces.len()], batch_size, seed))
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        let description = &self.labeler.description;
        let width = description.encoder.width();
        let one = |&example: &usize| {
            let encoded = &self.train[self.pieces[example].of];
            let steps = self.steps(&self.pieces[example], seed);
            let mut rows = encoded.rows[steps.start * width..steps.end * width].to_vec();
            self.disturb(&mut rows, seed.at(example as u64));
            let items = match description.network.per {
                Per::Step => steps,
                Per::Sequence => 0..1,
            };
            let labels = self.recordings.labels[encoded.recording][items].iter();
            let labels = labels.map(|label| label.map_or(UNSCORED, i64::from));
            (rows, labels.collect())
        };
        let (rows, labels): (Vec<_>, Vec<Vec<i64>>) = examples.iter().map(one).unzip();
        Ok((pack(&rows, width)?, pack_labels(&labels)?))
    }

    fn loss(&self, (rows, labels): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        let criterion = CrossEntropy::default().ignore(UNSCORED);
        let criterion = criterion.class_weights(self.weights.clone());
        let seed = Some(step.seed());
        Ok(self.model.loss(&rows, &labels, &criterion, seed)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        let lengths = self.valid.iter().map(|encoded| self.length(encoded));
        by_length(lengths, BATCH_STEPS)
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let rows = Vec::from_iter(examples.iter().map(|&example| &self.valid[example].rows));
        for (&example, scores) in examples.iter().zip(self.labeler.log_probabilities(&rows)?) {
            let labels = &self.recordings.labels[self.valid[example].recording];
            for (label, scores) in labels.iter().zip(scores.chunks_exact(self.weights.len())) {
                let Some(label) = *label else { continue };
                let loss = scores.get(label as usize).map(|&score| -f64::from(score));
                tally.add(Tally::LOSS, loss.unwrap_or(0.0), loss.map_or(0.0, |_| 1.0));
                let scores = scores.iter().map(|&score| f64::from(score));
                tally.extend(ITEMS, [f64::from(label)].into_iter().chain(scores));
            }
        }
        Ok(())
    }

    fn scores(&self, tally: &Tally) -> Scores {
        // A model that cannot run has failed in `validate` already.
        let offsets = self.matched().map(|labeler| labeler.description.offsets);
        let offsets = offsets.unwrap_or_default();
        let pair = |item: &[f64]| {
            let scores = Vec::from_iter(item[1..].iter().map(|&score| score as f32));
            (item[0] as usize, decide(&scores, &offsets))
        };
        let items = tally.list(ITEMS).chunks_exact(1 + self.weights.len());
        let headline = Metrics::new(&self.recordings.names, items.map(pair)).headline();
        let mut scores = tally.means();
        scores.extend(Metrics::NAMES.map(String::from).into_iter().zip(headline));
        scores
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        let [accuracy, kappa, macro_f1] = Metrics::NAMES.map(Goal::Highest);
        vec![kappa, Goal::Lowest(Tally::LOSS), accuracy, macro_f1]
    }

    fn name(&self, example: usize) -> String {
        let Piece { of, part, parts } = self.pieces[example];
        let recording = self.recordings.dataset.sites[self.train[of].recording].label();
        match parts {
            1 => recording,
            _ => format!("part {} of {parts} of {recording}", part + 1),
        }
    }

    fn size(&self, example: usize) -> usize {
        self.length(&self.train[self.pieces[example].of]) / self.pieces[example].parts
    }

    fn item(&self) -> &str {
        "row"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(self.held_out(&Quiet)?.figures(MOST_DRAWN))
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        let own = self.matched()?.description;
        Ok(save_model(path, APPLICATION, &own, &self.parameters)?)
    }
}
