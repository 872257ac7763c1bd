//! Training on a label for each frame, as a task for the trainer.

use std::path::Path;

use refrain_tensor::{CrossEntropy, Loss, Packed, Parameters, Seed};
use refrain_train::{Goal, Step, Tally, Task, TaskResult};

use super::examples::Examples;
use super::screening::Entry;
use crate::batches::pack_labels;

const ACCURACY: &str = "frame_accuracy";
/// The label of a frame past the end of its alignment.
const TRIMMED: i64 = -1;

pub(super) struct FrameTask {
    pub examples: Examples,
}

impl FrameTask {
    /// The label of each of the `frames` that an entry has been stretched to.
    fn labels(entry: &Entry, frames: usize) -> impl Iterator<Item = i64> {
        let label = move |frame: usize| {
            entry
                .target
                .get((2 * frame + 1) * entry.frames() / (2 * frames))
        };
        (0..frames).map(move |frame| label(frame).map_or(TRIMMED, |&label| label.into()))
    }

    /// A step has the label of its middle frame.
    fn pack(&self, labels: &[Vec<i64>]) -> anyhow::Result<Packed> {
        let steps = |labels: &Vec<i64>| {
            Vec::from_iter(
                labels
                    .chunks(self.examples.settings.input.stack)
                    .map(|step| step[step.len() / 2]),
            )
        };
        pack_labels(&Vec::from_iter(labels.iter().map(steps)))
    }
}

impl Task for FrameTask {
    type Batch = (Packed, Packed);

    fn parameters(&self) -> &Parameters {
        &self.examples.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.examples.batches(batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        let label = |labels: &mut Vec<i64>, entry: &Entry, frames| {
            labels.extend(Self::labels(entry, frames))
        };
        let (frames, labels) = self.examples.load(examples, seed, |_| 1, label)?;
        Ok((frames, self.pack(&labels)?))
    }

    fn loss(&self, (frames, labels): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        let model = &self.examples.model;
        Ok(CrossEntropy::default().ignore(TRIMMED).of_linear(
            model.head(),
            &model.hidden(&frames, Some(step.seed()))?,
            &labels,
        )?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        self.examples.validation_batches()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let (hidden, recognizer) = (self.examples.hidden(examples)?, &self.examples.recognizer);
        let entries = examples
            .iter()
            .map(|&example| &self.examples.valid[example]);
        let labels = Vec::from_iter(
            entries
                .clone()
                .map(|entry| Self::labels(entry, entry.frames()).collect()),
        );
        let loss = CrossEntropy::default().ignore(TRIMMED).of_linear(
            recognizer.model.head(),
            &hidden,
            &self.pack(&labels)?,
        )?;
        tally.add(
            Tally::LOSS,
            f64::from(loss.value()?) * loss.weight(),
            loss.weight(),
        );
        for (entry, hidden) in entries.zip(hidden.to_sequences()?) {
            tally.add(
                ACCURACY,
                recognizer.right_frames(&hidden, &entry.target)? as f64,
                entry.target.len() as f64,
            );
        }
        Ok(())
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        vec![Goal::Highest(ACCURACY), Goal::Lowest(Tally::LOSS)]
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(self.examples.save(path)?)
    }

    fn item(&self) -> &str {
        "frame"
    }

    fn size(&self, example: usize) -> usize {
        self.examples.frames(example)
    }

    fn name(&self, example: usize) -> String {
        self.examples.name(example)
    }
}
