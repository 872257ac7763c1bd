//! CTC training, as a task for the trainer.

use std::path::Path;

use refrain_audio::{Features, Masking};
use refrain_data::length_buckets;
use refrain_models::Acoustic;
use refrain_report::Figure;
use refrain_tensor::{Loss, Packed, Parameters, Seed, ctc};
use refrain_train::{Goal, Scores, Step, Tally, Task, TaskResult, save_model};

use super::recogniser::{Evaluation, Recogniser, inference_batches};

pub(super) struct TrainingExample {
    pub name: String,
    pub frames: Features,
    pub target: Vec<u32>,
}

pub(super) struct ValidationExample {
    pub id: String,
    pub frames: Features,
    pub text: String,
}

pub(super) struct CtcTask {
    pub parameters: Parameters,
    pub model: Acoustic,
    /// The same model on the same memory, without a graph.
    pub recogniser: Recogniser,
    pub masking: Masking,
    pub train: Vec<TrainingExample>,
    pub valid: Vec<ValidationExample>,
}

impl Task for CtcTask {
    type Batch = (Packed, Vec<Vec<u32>>);

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let lengths: Vec<usize> = self
            .train
            .iter()
            .map(|example| example.frames.frames())
            .collect();
        length_buckets(&lengths, batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        let front_end = &self.recogniser.description.front_end;
        let augmented = |&example: &usize| {
            let mut frames = self.train[example].frames.clone();
            frames.mask(
                &self.masking,
                front_end.features.deltas,
                seed.at(example as u64),
            );
            (frames, self.train[example].target.clone())
        };
        let (frames, targets): (Vec<_>, _) = examples.iter().map(augmented).unzip();
        Ok((front_end.pack(frames.iter())?, targets))
    }

    fn loss(&self, (frames, targets): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        Ok(self
            .model
            .ctc_loss(&frames, &targets, Some(step.seed()))?
            .loss)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        inference_batches(self.valid.iter().map(|example| &example.frames))
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let examples = examples.iter().map(|&example| &self.valid[example]);
        let logits = self
            .recogniser
            .logits(examples.clone().map(|example| &example.frames))?;
        let mut evaluation = Evaluation::default();
        for (example, hypothesis) in examples.clone().zip(self.recogniser.decode(&logits)?) {
            evaluation.add(&example.text, &hypothesis);
        }
        for (name, counts) in [("wer", evaluation.words), ("cer", evaluation.characters)] {
            tally.add(name, counts.errors() as f64, counts.reference_length as f64);
        }

        // A transcript with a symbol that training never saw counts in the error rates alone.
        let targets: Vec<_> = examples
            .map(|example| self.recogniser.description.vocabulary.encode(&example.text))
            .collect();
        let spelt: Vec<&[u32]> = targets
            .iter()
            .map(|target| target.as_deref().unwrap_or_default())
            .collect();
        tally.add(Tally::LOSS, 0.0, 0.0);
        for (loss, target) in ctc(&logits, &spelt, Acoustic::BLANK)?
            .per_sequence
            .into_iter()
            .zip(&targets)
        {
            if let (Some(loss), Some(target)) = (loss, target) {
                tally.add(Tally::LOSS, loss / target.len().max(1) as f64, 1.0);
            }
        }
        Ok(())
    }

    /// As in `eval`, errors against references that are all empty are counted, not divided.
    fn scores(&self, tally: &Tally) -> Scores {
        let rates = ["wer", "cer"].map(|name| {
            (
                name.to_owned(),
                tally.get(name).0 / tally.get(name).1.max(1.0),
            )
        });
        tally.means().into_iter().chain(rates).collect()
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        vec![Goal::Lowest("wer"), Goal::Lowest(Tally::LOSS)]
    }

    fn name(&self, example: usize) -> String {
        self.train[example].name.clone()
    }

    fn size(&self, example: usize) -> usize {
        self.train[example].frames.frames()
    }

    fn item(&self) -> &str {
        "frame"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(super::figures::draw(&self.recogniser, &self.valid)?)
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(
            path,
            super::APPLICATION,
            &self.recogniser.description,
            &self.parameters,
        )?)
    }
}
