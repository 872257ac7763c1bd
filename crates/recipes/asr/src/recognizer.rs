//! A trained model, and what it makes of utterances.

use std::path::Path;

use candle_core::{Module, Tensor};
use candle_nn::VarBuilder;
use rayon::prelude::*;
use refrain_audio::{Extractor, Features, Normalization, Reading, Utterance, extract_all};
use refrain_models::{Acoustic, AcousticConfig};
use refrain_recipes_core::odds::Odds;
use refrain_recipes_core::{Error, Model, Result, fault};
use refrain_report::words::{a_few, counted};
use refrain_store::Frozen;
use refrain_tensor::Packed;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::corpus::name;
use crate::front_end::{FrontEnd, is_archived};
use crate::vocabulary::Vocabulary;

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "asr";
/// A batch for inference ends once it has this many frames.
const BATCH_FRAMES: usize = 8192;
/// The utterances whose features are in memory at once.
const UTTERANCES_AT_ONCE: usize = 256;
/// The logits that are in memory at once.
const LOGITS_AT_ONCE: usize = 1 << 20;

/// What a model's classes are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Output {
    Text(Vocabulary),
    /// With the training frames of each.
    Labels {
        counts: Vec<u64>,
    },
}

impl Output {
    pub fn vocabulary(&self) -> Option<&Vocabulary> {
        match self {
            Self::Text(vocabulary) => Some(vocabulary),
            Self::Labels { .. } => None,
        }
    }

    pub fn classes(&self) -> usize {
        match self {
            Self::Text(vocabulary) => vocabulary.classes(),
            Self::Labels { counts } => counts.len(),
        }
    }
}

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    pub front_end: FrontEnd,
    pub network: AcousticConfig,
    pub output: Output,
    /// The frames of the longest training utterance.
    pub longest: usize,
    /// What calibrates the confidence of words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub odds: Option<Odds>,
}

impl Description {
    pub fn can_stream(&self) -> bool {
        let normalization = self.front_end.features.normalization;
        !self.network.bidirectional
            && matches!(normalization, Normalization::None | Normalization::Corpus)
    }
}

impl refrain_recipes_core::Description for Description {
    const APPLICATION: &str = APPLICATION;
    type Network = Acoustic;

    fn build(&self, builder: VarBuilder) -> Result<Acoustic> {
        self.front_end.validate()?;
        let bands = self.front_end.raw_width;
        let planes = [self.front_end.width() / bands, bands];
        let (network, classes) = (&self.network, self.output.classes());
        Ok(Acoustic::with_planes(network, planes, classes, builder)?)
    }

    fn frozen(&mut self) -> Option<&mut Frozen> {
        Some(&mut self.front_end.encoder.as_mut()?.0.0.weights)
    }
}

/// A trained model.
#[derive(Debug)]
pub struct Recognizer {
    pub(crate) description: Description,
    pub(crate) model: Acoustic,
    pub(crate) extractor: Extractor,
}

/// An utterance after the recurrent layers.
pub(crate) struct Heard {
    pub frames: usize,
    /// `[steps, units]`
    pub hidden: Tensor,
}

/// The indices of utterances with so many frames, in batches of similar length and bounded size.
pub(crate) fn inference_batches(frames: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    refrain_recipes_core::batches::by_length(frames, BATCH_FRAMES)
}

/// Turns each row of logits into log-probabilities.
pub(crate) fn log_softmax(logits: &mut [f32], classes: usize) {
    let least_rows = LOGITS_AT_ONCE / 32 / classes + 1;
    let rows = logits.par_chunks_mut(classes).with_min_len(least_rows);
    rows.for_each(|row| {
        let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let shares = row.iter().map(|logit| f64::from((logit - top).exp()));
        let total = shares.sum::<f64>().ln() as f32;
        for logit in row {
            *logit = *logit - top - total;
        }
    });
}

impl Recognizer {
    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Self::new(Model::open(run)?)
    }

    pub(crate) fn new(model: Model<Description>) -> Result<Self> {
        Ok(Self {
            extractor: Extractor::new(&model.description.front_end.features)?,
            description: model.description,
            model: model.network,
        })
    }

    /// How to read a corpus for this model. Unless it was trained on archives, it prefers audio.
    pub fn reading(&self) -> Reading {
        let mut reading = Reading::default();
        reading.prefer_audio = !self.description.front_end.archives;
        reading
    }

    /// Whether it was trained on a label for each frame, and not on transcripts.
    pub fn labels_frames(&self) -> bool {
        matches!(self.description.output, Output::Labels { .. })
    }

    pub(crate) fn vocabulary(&self) -> Result<&Vocabulary> {
        let vocabulary = self.description.output.vocabulary();
        vocabulary.ok_or_else(|| fault!(Settings, "the model was trained with `output.loss = frame`, so it knows no words; use posteriors, or eval with `files.alignments`"))
    }

    /// Runs `utterances` in batches, and hands what `make` makes of each to `deliver`, in order.
    /// One of over `most_seconds` is left unheard, as `None`.
    pub(crate) fn hear_all<T>(
        &self,
        utterances: &[Utterance],
        most_seconds: f64,
        progress: &dyn Progress,
        make: impl Fn(&Utterance, Heard) -> Result<T>,
        mut deliver: impl FnMut(&Utterance, Result<Option<T>>) -> Result<()>,
    ) -> Result<()> {
        let (front_end, mut too_short) = (&self.description.front_end, Vec::new());
        if let Some(audio) = utterances.iter().find(|utterance| !is_archived(utterance)) {
            front_end.check_audio(&name(audio))?;
        }
        if !front_end.archives && utterances.iter().any(is_archived) {
            progress.warn("the model was trained on audio; archives suit it only if their features have the settings in its config.toml");
        }
        progress.begin("listening", utterances.len());
        for utterances in utterances.chunks(UTTERANCES_AT_ONCE) {
            let (mut ready, mut results) = (Vec::new(), Vec::new());
            let extracted = extract_all(utterances, &self.extractor, most_seconds, || ());
            let encode = |(own, utterance): (Result<Option<Features>, _>, _)| match own? {
                Some(raw) if !is_archived(utterance) => front_end.encoded(raw).map(Some),
                other => Ok(other),
            };
            let extracted = extracted.into_par_iter().zip(utterances);
            let extracted: Vec<_> = extracted.map(encode).collect();
            for (utterance, raw) in utterances.iter().zip(extracted) {
                let mut prepare = |raw: Option<Features>| {
                    if let Some(raw) = raw {
                        front_end.check(utterance, raw.width())?;
                        too_short.extend((raw.frames() == 0).then(|| name(utterance)));
                        ready.push((results.len(), front_end.finish(&raw)?));
                    }
                    Ok(None)
                };
                let result = raw.map_err(Error::from).and_then(&mut prepare);
                results.push(result);
            }
            for batch in inference_batches(ready.iter().map(|(_, frames)| frames.frames())) {
                let batch = batch.iter().map(|&index| &ready[index]);
                let hidden = self.hidden(batch.clone().map(|(_, frames)| frames))?;
                for ((index, frames), hidden) in batch.zip(hidden.to_sequences()?) {
                    let (utterance, frames) = (&utterances[*index], frames.frames());
                    let made = make(utterance, Heard { frames, hidden });
                    results[*index] = made.map(Some).map_err(|cause| cause.at(name(utterance)));
                }
            }
            for (utterance, result) in utterances.iter().zip(results) {
                deliver(utterance, result)?;
                progress.advance(1, "");
            }
        }
        progress.end();
        if !too_short.is_empty() {
            let (count, names) = (counted(too_short.len(), "utterance"), a_few(&too_short));
            progress.warn(&format!(
                "empty result for {count} shorter than one window: {names}"
            ));
        }
        Ok(())
    }

    /// Hands each utterance to `deliver` in order, heard whole. The first fault ends it.
    pub(crate) fn hear_whole(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
        mut deliver: impl FnMut(&Utterance, Heard) -> Result<()>,
    ) -> Result<()> {
        let keep = |_: &Utterance, heard| Ok(heard);
        let finish = |utterance: &Utterance, heard: Result<Option<Heard>>| {
            let heard = heard?.ok_or_else(|| fault!(Data, "it is too long"))?;
            deliver(utterance, heard)
        };
        self.hear_all(utterances, f64::INFINITY, progress, keep, finish)
    }

    pub(crate) fn hidden<'a>(&self, batch: impl Iterator<Item = &'a Features>) -> Result<Packed> {
        let input = self.description.front_end.pack(batch)?;
        Ok(self.model.hidden(&input, None)?)
    }

    /// Hands on the logits of `[steps, units]`, some steps at a time.
    pub(crate) fn each_logits(
        &self,
        hidden: &Tensor,
        mut take: impl FnMut(Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let steps = hidden.dim(0)?;
        let at_once = LOGITS_AT_ONCE / self.description.output.classes() + 1;
        let head = self.model.head()?;
        for first in (0..steps).step_by(at_once) {
            let part = hidden.narrow(0, first, at_once.min(steps - first))?;
            take(head.forward(&part)?.flatten_all()?.to_vec1()?)?;
        }
        Ok(())
    }

    pub(crate) fn log_probabilities(&self, hidden: &Tensor) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        self.each_logits(hidden, |logits| {
            all.extend(logits);
            Ok(())
        })?;
        log_softmax(&mut all, self.description.output.classes());
        Ok(all)
    }
}
