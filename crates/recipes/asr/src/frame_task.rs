//! Training on a label for each frame, as a task for the trainer.

use std::ops::Range;
use std::path::Path;

use refrain_recipes_core::batches::pack_labels;
use refrain_recipes_core::{Result, interval};
use refrain_report::words::counted;
use refrain_tensor::{CrossEntropy, Loss, Packed, Parameters, Seed};
use refrain_train::{Evidence, Goal, Step, Tally, Task, TaskResult};

use crate::examples::Examples;
use crate::screening::{Entry, commonest};

const ACCURACY: &str = "frame_accuracy";
/// The label of a frame past the end of its alignment.
const TRIMMED: i64 = -1;

pub(crate) struct FrameTask {
    pub examples: Examples,
}

impl FrameTask {
    pub fn evidence(&self) -> Result<Evidence> {
        let examples = &self.examples;
        let own = &examples.train[..examples.own];
        let trained = own.iter().flat_map(|entry| &entry.target);
        let majority = commonest(trained.map(|&label| label as usize));
        let is_majority = |label: &&u32| Some(**label as usize) == majority;
        // Each entry's frames that the model has right, those of the commonest label, and all.
        let mut counts = Vec::new();
        for batch in examples.validation_batches() {
            for (&index, hidden) in batch.iter().zip(examples.hidden(&batch)?.to_sequences()?) {
                let labels = &examples.valid[index].target;
                let usual = labels.iter().filter(is_majority).count();
                let right = examples.recognizer.right_frames(&hidden, labels)?;
                counts.push([right, usual, labels.len()]);
            }
        }
        let share = |counts: &[&[usize; 3]], of: usize| {
            let [part, whole] =
                [of, 2].map(|place| counts.iter().map(|own| own[place]).sum::<usize>() as f64);
            part / whole
        };
        let all = Vec::from_iter(&counts);
        let interval = interval::resampled(&counts, |counts| share(counts, 0));
        Ok(Evidence {
            shortcut: None,
            doubt: None,
            score: "frame accuracy".into(),
            is_error: false,
            is_percent: true,
            value: share(&all, 0),
            interval: interval.map(|end| end.clamp(0.0, 1.0)),
            examples: counted(examples.valid.len(), "held-out utterance"),
            baselines: vec![("always the commonest label".into(), share(&all, 1))],
            data: "recordings".into(),
            check: "that the alignments are those of these recordings, at the same frame rate"
                .into(),
        })
    }

    /// The label of each of the `frames` that an entry has been stretched to.
    fn labels(entry: &Entry, frames: usize) -> impl Iterator<Item = i64> {
        let source = move |frame: usize| (2 * frame + 1) * entry.frames() / (2 * frames);
        let labels = (0..frames).map(move |frame| entry.target.get(source(frame)));
        labels.map(|label| label.map_or(TRIMMED, |&label| label.into()))
    }

    /// A step has the label of its middle frame.
    fn pack(&self, labels: &[Vec<i64>]) -> Result<Packed> {
        let stack = self.examples.settings.input.stack;
        let middle = |step: &[i64]| step[step.len() / 2];
        let steps = |labels: &Vec<i64>| Vec::from_iter(labels.chunks(stack).map(middle));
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

    fn refit_batches(&self, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        self.examples.refit_batches(batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        let label = |labels: &mut Vec<i64>, entry: &Entry, frames: Range<usize>| {
            labels.extend(Self::labels(entry, frames.len()))
        };
        let (frames, labels) = self.examples.load(examples, seed, |_| 1, label)?;
        Ok((frames, self.pack(&labels)?))
    }

    fn loss(&self, (frames, labels): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        let criterion = CrossEntropy::default().ignore(TRIMMED);
        let (model, seed) = (&self.examples.model, Some(step.seed()));
        Ok(model.frame_loss_by(&criterion, &frames, &labels, seed)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        self.examples.validation_batches()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let (hidden, recognizer) = (self.examples.hidden(examples)?, &self.examples.recognizer);
        let entries = examples.iter().map(|&index| &self.examples.valid[index]);
        let labels_of = |entry: &Entry| Self::labels(entry, entry.frames()).collect();
        let labels = self.pack(&Vec::from_iter(entries.clone().map(labels_of)))?;
        let criterion = CrossEntropy::default().ignore(TRIMMED);
        let loss = criterion.of_linear(&recognizer.model.head()?, &hidden, &labels)?;
        let weight = loss.weight();
        tally.add(Tally::LOSS, f64::from(loss.value()?) * weight, weight);
        for (entry, hidden) in entries.zip(hidden.to_sequences()?) {
            let right = recognizer.right_frames(&hidden, &entry.target)?;
            tally.add(ACCURACY, right as f64, entry.target.len() as f64);
        }
        Ok(())
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        vec![Goal::Highest(ACCURACY), Goal::Lowest(Tally::LOSS)]
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(self.examples.save(path, None)?)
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
