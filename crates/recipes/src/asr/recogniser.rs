//! A trained model at work.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::VarBuilder;
use refrain_audio::{Features, Utterance};
use refrain_decode::{ErrorCounts, Token, greedy};
use refrain_models::{Acoustic, AcousticConfig};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Packed;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use super::corpus::{name, transcripts};
use super::front_end::FrontEnd;
use super::vocabulary::Vocabulary;

/// A batch for inference ends once it has this many frames.
const BATCH_FRAMES: usize = 8192;

/// The utterances whose features are in memory at once.
const UTTERANCES_AT_ONCE: usize = 4096;

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    pub front_end: FrontEnd,
    pub network: AcousticConfig,
    pub vocabulary: Vocabulary,
}

impl Description {
    pub fn build(&self, builder: VarBuilder) -> Result<Acoustic> {
        Ok(Acoustic::new(
            &self.network,
            self.front_end.width(),
            self.vocabulary.classes(),
            builder,
        )?)
    }
}

/// A trained model, ready to transcribe.
#[derive(Debug)]
pub struct Recogniser {
    pub(super) description: Description,
    pub(super) model: Acoustic,
}

/// How well a model transcribes some utterances.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The number of utterances.
    pub count: usize,
    /// The errors in words.
    pub words: ErrorCounts,
    /// The errors in characters.
    pub characters: ErrorCounts,
}

impl Evaluation {
    pub(super) fn add(&mut self, reference: &str, hypothesis: &str) {
        let reference = reference.split_whitespace().collect::<Vec<_>>().join(" ");
        self.count += 1;
        self.words += ErrorCounts::words(&reference, hypothesis);
        self.characters += ErrorCounts::characters(&reference, hypothesis);
    }
}

/// The indices of utterances with these frames, in batches of similar length and bounded size.
pub(super) fn inference_batches<'a>(all: impl Iterator<Item = &'a Features>) -> Vec<Vec<usize>> {
    crate::batches::by_length(all.map(Features::frames), BATCH_FRAMES)
}

impl Recogniser {
    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Ok(Self::open_with_weights(run)?.0)
    }

    pub(super) fn open_with_weights(run: &Path) -> Result<(Self, BTreeMap<String, Tensor>)> {
        let (description, model, weights) = crate::opening::open(
            run,
            super::APPLICATION,
            |description: &Description, builder| {
                description.front_end.features.validate()?;
                description.build(builder)
            },
        )?;
        Ok((Self { description, model }, weights))
    }

    /// The text of each utterance, in order.
    pub fn transcribe(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
    ) -> Result<Vec<String>> {
        let (mut texts, mut too_short) = (vec![String::new(); utterances.len()], Vec::new());
        for (utterances, texts) in utterances
            .chunks(UTTERANCES_AT_ONCE)
            .zip(texts.chunks_mut(UTTERANCES_AT_ONCE))
        {
            let frames = self.description.front_end.frames(utterances, progress)?;
            let empty = utterances
                .iter()
                .zip(&frames)
                .filter(|(_, frames)| frames.frames() == 0);
            too_short.extend(empty.map(|(utterance, _)| name(utterance)));
            progress.begin("transcribing", utterances.len());
            for batch in inference_batches(frames.iter()) {
                let logits = self.logits(batch.iter().map(|&index| &frames[index]))?;
                for (&index, text) in batch.iter().zip(self.decode(&logits)?) {
                    texts[index] = text;
                }
                progress.advance(batch.len(), "");
            }
            progress.end();
        }
        if !too_short.is_empty() {
            let count = counted(too_short.len(), "utterance");
            progress.warn(&format!(
                "empty transcript for {count} shorter than one window: {}",
                a_few(&too_short)
            ));
        }
        Ok(texts)
    }

    /// Transcribes utterances and compares the results with their transcripts.
    pub fn evaluate(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let references = transcripts(utterances, progress)?;
        self.description
            .vocabulary
            .warn_of_unknown(&references, progress);
        let mut evaluation = Evaluation::default();
        for (reference, hypothesis) in references
            .iter()
            .zip(self.transcribe(utterances, progress)?)
        {
            evaluation.add(reference, &hypothesis);
        }
        Ok(evaluation)
    }

    pub(super) fn logits<'a>(&self, batch: impl Iterator<Item = &'a Features>) -> Result<Packed> {
        Ok(self
            .model
            .logits(&self.description.front_end.pack(batch)?, None)?)
    }

    pub(super) fn tokens(&self, logits: &Packed) -> Result<Vec<Vec<Token>>> {
        let tokens = |scores: Tensor| {
            let scores = scores.flatten_all()?.to_vec1::<f32>()?;
            Ok(greedy(
                &scores,
                self.description.vocabulary.classes(),
                Acoustic::BLANK as usize,
            )?)
        };
        logits.to_sequences()?.into_iter().map(tokens).collect()
    }

    pub(super) fn text(&self, tokens: &[Token]) -> String {
        self.description
            .vocabulary
            .decode(tokens.iter().map(|token| token.class))
    }

    pub(super) fn decode(&self, logits: &Packed) -> Result<Vec<String>> {
        Ok(self
            .tokens(logits)?
            .iter()
            .map(|tokens| self.text(tokens))
            .collect())
    }
}
