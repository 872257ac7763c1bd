//! CTC training, as a task for the trainer.

use std::path::Path;

use anyhow::Result;
use refrain_decode::{Decoder, Word};
use refrain_models::Acoustic;
use refrain_report::Figure;
use refrain_tensor::{Loss, Packed, Parameters, Seed, ctc, ctc_min_frames};
use refrain_train::{Goal, Scores, Step, Tally, Task, TaskResult};

use super::Errors;
use super::examples::Examples;
use super::screening::Entry;
use super::transcriber::text_of;
use super::vocabulary::Vocabulary;

/// On fewer held-out words, the lowest error rate is mostly luck, and the loss chooses the model.
const STEADY_WORDS: usize = 5000;

pub(super) struct CtcTask {
    pub examples: Examples,
    pub vocabulary: Vocabulary,
    pub decoder: Decoder,
}

impl CtcTask {
    /// The words of each sequence.
    pub fn decode(&self, hidden: &Packed) -> Result<Vec<Vec<Word>>> {
        let words = |hidden| {
            Ok(self
                .decoder
                .decode(&self.examples.recognizer.log_probabilities(hidden)?)?)
        };
        hidden.to_sequences()?.iter().map(words).collect()
    }
}

impl Task for CtcTask {
    type Batch = (Packed, Vec<Vec<u32>>);

    fn parameters(&self) -> &Parameters {
        &self.examples.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.examples.batches(batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        // One step more, for the break before it.
        let least = |entry: &Entry| {
            (ctc_min_frames(&entry.target) + 1) * self.examples.settings.input.stack
        };
        let label = |target: &mut Vec<u32>, entry: &Entry, _| {
            target.extend(
                self.vocabulary
                    .space()
                    .filter(|_| !target.is_empty() && !entry.target.is_empty()),
            );
            target.extend(&entry.target);
        };
        Ok(self.examples.load(examples, seed, least, label)?)
    }

    fn loss(&self, (frames, targets): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        Ok(self
            .examples
            .model
            .ctc_loss(&frames, &targets, Some(step.seed()))?
            .loss)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        self.examples.validation_batches()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let (hidden, mut errors) = (self.examples.hidden(examples)?, Errors::default());
        let texts = Vec::from_iter(
            examples
                .iter()
                .map(|&example| self.examples.valid[example].text()),
        );
        for (text, words) in texts.iter().zip(self.decode(&hidden)?) {
            errors.add(text, &text_of(&words));
        }
        for (name, counts) in [("wer", errors.words), ("cer", errors.characters)] {
            tally.add(name, counts.errors() as f64, counts.reference_length as f64);
        }

        // A transcript with a symbol that training never saw counts in the error rates alone.
        let targets = Vec::from_iter(texts.iter().map(|text| self.vocabulary.encode(text).ok()));
        let spelt = Vec::from_iter(
            targets
                .iter()
                .map(|target| target.as_deref().unwrap_or_default()),
        );
        let losses = ctc(
            &hidden.apply(self.examples.recognizer.model.head())?,
            &spelt,
            Acoustic::BLANK,
        )?
        .per_sequence;
        tally.add(Tally::LOSS, 0.0, 0.0);
        for (loss, target) in losses.into_iter().zip(&targets) {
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
        let words = self
            .examples
            .valid
            .iter()
            .flat_map(|entry| entry.text().split_whitespace());
        let order = if words.take(STEADY_WORDS).count() < STEADY_WORDS {
            [Tally::LOSS, "wer"]
        } else {
            ["wer", Tally::LOSS]
        };
        order.map(Goal::Lowest).into()
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(super::figures::draw(self)?)
    }

    fn name(&self, example: usize) -> String {
        self.examples.name(example)
    }

    fn size(&self, example: usize) -> usize {
        self.examples.frames(example)
    }

    fn item(&self) -> &str {
        "frame"
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(self.examples.save(path)?)
    }
}
