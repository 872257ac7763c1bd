//! Settings that fit the data.

use std::collections::{BTreeSet, HashMap};

use refrain_audio::{
    FeatureConfig, FeatureKind, Measured, Normalization, Utterance, kaldi, measure_all,
};
use refrain_models::CellKind;
use refrain_recipes_core::limits::{MOST_EPOCHS, epochs_for};
use refrain_recipes_core::{Result, ensure_data};
use refrain_train::{Overrides, Progress};

use crate::front_end::is_archived;
use crate::screening::commonest;
use crate::spelling::Spelling;
use crate::{LossKind, Settings, Units};

/// The utterances that are read to learn the corpus's sample rate, size and pace.
const PROBED: usize = 256;
/// Nobody says more characters in a second, so an entry that seems to is wrong.
const HIGHEST_PACE: f64 = 50.0;
/// Speech has little to add above half this rate.
const HIGHEST_RATE: u32 = 16_000;

/// A vocabulary is closed if it has at most this many words, and those that come only once are at
/// most this share of what is said. That share is about how often a new word will come.
const CLOSED_WORDS: usize = 50;
const CLOSED_NOVELTY: f64 = 0.1;

/// The fewest steps that teach frame labels, a few words, and spelling. CTC spends its first
/// hundreds on learning to say nothing.
const FRAME_STEPS: usize = 1000;
const WORD_STEPS: usize = 3000;
const SPELLING_STEPS: usize = 6000;
/// Short utterances get more steps than that, until the model has heard this many hours.
const WORD_HOURS: f64 = 11.0;
/// Fewer utterances of a closed vocabulary get smaller batches.
const MANY_UTTERANCES: usize = 1000;

/// With an encoder: the fewest steps, the epochs for up to an hour, and the text that teaches a piece.
const ENCODED_STEPS: usize = 2000;
const ENCODED_EPOCHS: usize = 40;
const BYTES_A_PIECE: usize = 90;

/// About a syllable and a half.
const LOOK_AHEAD_FRAMES: usize = 30;

/// What a few utterances say about their corpus.
struct Probe {
    rate: u32,
    hours: f64,
    /// The characters in a second, which 99 in 100 utterances stay under.
    pace: f64,
    archive_width: Option<usize>,
}

impl Probe {
    /// A bad file is passed over here, and reported when all are read.
    fn of(utterances: &[Utterance]) -> Self {
        let stride = utterances.len().div_ceil(PROBED).max(1);
        let probed = Vec::from_iter(utterances.iter().step_by(stride).cloned());
        let (mut rates, mut lengths, mut widths) = (Vec::new(), Vec::new(), Vec::new());
        let mut paces = Vec::new();
        for (utterance, measured) in probed.iter().zip(measure_all(&probed, || ())) {
            let seconds = match measured {
                Ok(Measured::Audio { seconds, rate, .. }) => {
                    rates.push(rate);
                    seconds
                }
                Ok(Measured::Features { frames, width }) => {
                    widths.push(width);
                    frames as f64 * FeatureConfig::default().frame_seconds()
                }
                _ => continue,
            };
            lengths.push(seconds);
            let characters = utterance.text.as_ref().map(|text| text.chars().count());
            let pace = characters.map(|count| count as f64 / seconds);
            paces.extend(pace.filter(|&pace| pace <= HIGHEST_PACE));
        }
        paces.sort_by(f64::total_cmp);
        rates.sort_unstable();
        let median_rate = rates.get(rates.len() / 2).copied();
        let mean_seconds = lengths.iter().sum::<f64>() / lengths.len().max(1) as f64;
        Self {
            rate: median_rate.unwrap_or(HIGHEST_RATE).min(HIGHEST_RATE),
            hours: mean_seconds * utterances.len() as f64 / 3600.0,
            pace: paces.get(paces.len() * 99 / 100).copied().unwrap_or(0.0),
            archive_width: commonest(widths),
        }
    }

    /// As many frames in a step, from 2 to 4, as leave fast speech some steps to spare.
    fn stack(&self) -> usize {
        let steps_needed = 1.25 * self.pace.max(1.0);
        ((1.0 / FeatureConfig::default().frame_seconds() / steps_needed) as usize).clamp(2, 4)
    }

    /// `most` epochs for up to an hour, and fewer for more.
    fn epochs(&self, most: usize) -> usize {
        ((most as f64 / self.hours.max(1.0).sqrt()) as usize).max(10)
    }
}

impl Settings {
    /// The defaults before the data is known.
    pub(crate) fn unfitted() -> Self {
        let mut settings = Self::default();
        settings.features.kind = FeatureKind::Fbank;
        settings
    }

    /// The defaults for these training utterances, given what the user asked for.
    pub(crate) fn fitted(
        utterances: &[Utterance],
        overrides: &Overrides,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let asked = overrides.apply(&Self::unfitted())?;
        let (probe, mut settings) = (Probe::of(utterances), Self::unfitted());
        let (train, model) = (&mut settings.train, &mut settings.model);
        let (features, input) = (&mut settings.features, &mut settings.input);
        let (augment, masking) = (&mut settings.augment, &mut settings.masking);
        let output = &mut settings.output;
        features.sample_rate = probe.rate;
        let is_spectrum =
            asked.features.kind == FeatureKind::Fbank && probe.archive_width.is_none();
        let (mut deltas, mut steps) = (0, FRAME_STEPS);
        settings.split.group_copies = true;
        (output.normalize, output.calibrate) = (true, true);
        if !asked.files.alignments.is_empty() || asked.output.loss == LossKind::Frame {
            (output.loss, input.stack, train.epochs, train.lr) =
                (LossKind::Frame, 1, probe.epochs(15), 3e-3);
            (masking.time_masks, masking.frequency_masks) = (0, 0);
        } else {
            if is_closed(utterances) {
                // Telling a few words apart takes a much smaller model than spelling them.
                (output.units, model.hidden, train.lr) = (Units::Words, 64, 3e-3);
                let is_small = utterances.len() < MANY_UTTERANCES;
                train.batch_size = if is_small { 8 } else { 16 };
                let enough = ((WORD_HOURS / probe.hours) as usize).min(MOST_EPOCHS);
                train.epochs = probe.epochs(25).max(enough);
                augment.silence = 0.5;
                augment.noise = 0.5;
                augment.empty = 0.05;
                augment.stretch = 0.2;
                (augment.gain, augment.snr) = (20.0, [5.0, 35.0]);
                (masking.time_fraction, steps) = (0.03, WORD_STEPS);
            } else {
                (model.layers, model.dropout, input.stack) = (3, 0.2, probe.stack());
                (train.epochs, train.lr, train.batch_size) = (probe.epochs(72), 4e-3, 8);
                augment.silence = 0.25;
                augment.noise = 0.25;
                augment.empty = 0.02;
                augment.stretch = 0.1;
                (augment.gain, augment.snr, steps) = (15.0, [10.0, 35.0], SPELLING_STEPS);
                if is_spectrum {
                    features.mel_bins = if probe.rate < HIGHEST_RATE { 30 } else { 40 };
                }
            }
            (model.cell, model.channels, deltas) =
                (CellKind::Gru, if is_spectrum { 32 } else { 0 }, 1);
            (augment.speeds, augment.warp, augment.join) = (vec![0.9, 1.1], 0.04, 0.3);
            // Noise can only be added to log-mel energies as they are read.
            (augment.noisy_copies, train.weight_decay) = (if is_spectrum { 0 } else { 2 }, 0.1);
            if !asked.model.bidirectional {
                // One direction has the units of both.
                model.hidden *= 2;
                model.look_ahead = LOOK_AHEAD_FRAMES.div_ceil(input.stack);
            }
        }
        if asked.files.lexicon.is_some() {
            output.units = Units::Phones;
        }
        if !asked.files.noise.is_empty() || asked.augment.rooms > 0.0 {
            augment.noisy_copies = 3;
        }
        if asked.pretrained.encoder.is_some() {
            settings.fit_to_encoder(overrides, utterances, &probe);
            return Ok(settings);
        }
        let batches = utterances.len().div_ceil(train.batch_size);
        train.epochs = epochs_for(steps, batches, train.epochs);
        if let Some(width) = probe.archive_width {
            match archive_settings(utterances, width) {
                Ok(known) => *features = known,
                Err(cause) => {
                    (*features, input.takes_audio) = (FeatureConfig::default(), false);
                    progress.note(&format!("the model will read archives and no audio, as their feature settings are not known: {cause}"));
                }
            }
        }
        // An utterance's own statistics would depend on how much silence it has.
        (features.deltas, features.normalization) = (deltas, Normalization::Corpus);
        Ok(settings)
    }

    /// An encoder's frames need fewer layers, and can only be varied by varying the audio.
    fn fit_to_encoder(&mut self, asked: &Overrides, utterances: &[Utterance], probe: &Probe) {
        let (output, train, augment) = (&mut self.output, &mut self.train, &mut self.augment);
        self.features = crate::encoder::features();
        (self.model.layers, self.model.channels) = (2, 0);
        let copies = if probe.hours < 1.0 { 3 } else { 1 };
        augment.noisy_copies = augment.noisy_copies.max(copies);
        (augment.silence, augment.noise, augment.warp, augment.gain) = (0.5, 0.0, 0.0, 0.0);
        if output.units == Units::Chars {
            let texts = utterances.iter().filter_map(|own| own.text.as_deref());
            let bytes: usize = texts.map(str::len).sum();
            (output.units, output.pieces) = (Units::Bpe, (bytes / BYTES_A_PIECE).clamp(64, 1000));
            (self.model.dropout, self.masking.time_fraction) = (0.3, 0.05);
        }
        let batches = utterances.len().div_ceil(train.batch_size);
        train.epochs = epochs_for(ENCODED_STEPS, batches, probe.epochs(ENCODED_EPOCHS));
        // Its frames are twice as long, and a piece has two characters or more if there are many.
        let output = asked.apply(self).map_or(self.output, |own| own.output);
        self.input.stack = match output.units {
            Units::Bpe if output.pieces >= 500 => probe.stack(),
            Units::Bpe => probe.stack() * 3 / 4,
            _ => probe.stack() / 2,
        };
    }
}

/// The settings in the data folders of utterances whose features have this `width`.
fn archive_settings(utterances: &[Utterance], width: usize) -> Result<FeatureConfig> {
    let archived = utterances.iter().filter(|utterance| is_archived(utterance));
    let folders = archived.filter_map(|utterance| utterance.listed.as_ref()?.path.parent());
    let settings = |folder| Ok(kaldi::feature_settings(folder)?);
    let all = BTreeSet::from_iter(folders).into_iter().map(settings);
    let all = all.collect::<Result<Vec<_>>>()?;
    ensure_data!(!all.is_empty(), "they are in no data folder");
    let are_alike = all.iter().all(|own| *own == all[0]);
    ensure_data!(are_alike, "those of the folders differ");
    let given = all[0].raw_width();
    ensure_data!(
        given == width,
        "those in conf give {given} values a frame, and not {width}"
    );
    Ok(all[0].clone())
}

/// Whether the transcripts repeat a few words, as commands and digits do.
fn is_closed(utterances: &[Utterance]) -> bool {
    let texts = || utterances.iter().filter_map(|own| own.text.as_deref());
    let (spelling, mut counts) = (Spelling::of(texts()), HashMap::<String, usize>::new());
    for text in texts() {
        for word in spelling.apply(text).split_whitespace() {
            *counts.entry(word.into()).or_default() += 1;
        }
        if counts.len() > CLOSED_WORDS {
            return false;
        }
    }
    let once = counts.values().filter(|&&count| count == 1).count();
    once as f64 <= CLOSED_NOVELTY * counts.values().sum::<usize>() as f64
}

#[cfg(test)]
mod tests {
    use refrain_train::Quiet;

    use super::*;
    use crate::Corpus;

    #[test]
    fn a_slip_leaves_a_vocabulary_closed_and_varied_text_opens_it() {
        let fitted = |utterances: &[Utterance]| {
            Settings::fitted(utterances, &Overrides::default(), &Quiet).unwrap()
        };
        let mut utterances = Corpus::sample().train;
        utterances[0].text = Some("zeor".into());
        let settings = fitted(&utterances);
        assert_eq!(
            (settings.output.units, settings.features.sample_rate),
            (Units::Words, 8000)
        );
        for (index, utterance) in utterances.iter_mut().enumerate().take(60) {
            utterance.text = Some(format!("word{index}"));
        }
        assert_eq!(fitted(&utterances).output.units, Units::Chars);
    }
}
