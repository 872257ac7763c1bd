//! A model's output as a Kaldi archive.

use std::io::Write;

use refrain_audio::{Utterance, kaldi};
use refrain_recipes_core::{Result, fault};
use refrain_train::Progress;

use crate::corpus::check_keys;
use crate::recognizer::{Output, Recognizer, log_softmax};

impl Recognizer {
    /// Writes a matrix of log-posteriors for each utterance. It has a row for each frame if the
    /// model [labels frames](Self::labels_frames), and else for each step.
    ///
    /// With `likelihoods`, the logarithm of each class's share of the training frames is subtracted.
    /// A class that had none is left as it is, so that it stays as improbable as the model finds it.
    pub fn write_posteriors(
        &self,
        utterances: &[Utterance],
        likelihoods: bool,
        output: &mut dyn Write,
        progress: &dyn Progress,
    ) -> Result<()> {
        check_keys(utterances)?;
        let classes = self.description.output.classes();
        let priors: Vec<f32> = match &self.description.output {
            _ if !likelihoods => vec![0.0; classes],
            Output::Text(_) => {
                let cause = "is for a model trained with `output.loss = frame`";
                return Err(fault!(Settings, "`posteriors.likelihoods` {cause}"));
            }
            Output::Labels { counts } => {
                let total: f64 = counts.iter().map(|&count| count as f64).sum();
                let prior = |&count: &u64| match count {
                    0 => 0.0,
                    _ => (count as f64 / total).ln() as f32,
                };
                counts.iter().map(prior).collect()
            }
        };
        self.hear_whole(utterances, progress, |utterance, heard| {
            let (mut rows, copies) = match self.labels_frames() {
                true => (heard.frames, self.description.front_end.stack),
                false => (heard.hidden.dim(0)?, 1),
            };
            kaldi::write_matrix_header(output, &utterance.key(), rows, classes)?;
            self.each_logits(&heard.hidden, |mut scores| {
                log_softmax(&mut scores, classes);
                for row in scores.chunks_exact_mut(classes) {
                    for (score, prior) in row.iter_mut().zip(&priors) {
                        *score -= prior;
                    }
                    for _ in 0..copies.min(rows) {
                        kaldi::write_matrix_values(output, row)?;
                    }
                    rows -= copies.min(rows);
                }
                Ok(())
            })
        })
    }
}
