//! Cutting the utterances out of recordings, each in one pass and without holding it whole.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::file::{Decoder, Input};
use crate::limits::MOST_SAMPLES;
use crate::{Audio, AudioError, Error, Segment, Utterance};

impl Utterance {
    /// The utterance's audio, at the rate of its recording.
    pub fn read(&self) -> Result<Audio, Error> {
        let mut outcome = Err(AudioError::Empty);
        let deliver = |_, audio| outcome = audio;
        cut(self.decoder(), &[self.segment], f64::INFINITY, deliver);
        outcome.map_err(|cause| self.error(cause))
    }

    pub(crate) fn decoder(&self) -> Result<Decoder, AudioError> {
        Decoder::open(self.source.open()?, self.channel)
    }
}

/// Calls `work` in parallel with the utterances of each recording and channel. It returns a result for each of
/// them, and these come back in the order of `utterances`.
pub(crate) fn by_recording<T: Send>(
    utterances: &[Utterance],
    work: impl Fn(&[&Utterance]) -> Vec<T> + Sync,
) -> Vec<T> {
    let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for (index, utterance) in utterances.iter().enumerate() {
        let recording = (&utterance.source, utterance.channel);
        let position = *positions.entry(recording).or_insert(groups.len());
        groups.resize(groups.len().max(position + 1), Vec::new());
        groups[position].push(index);
    }
    let results = groups.into_par_iter().flat_map_iter(|group| {
        let members = Vec::from_iter(group.iter().map(|&index| &utterances[index]));
        group.into_iter().zip(work(&members))
    });
    let mut results: Vec<_> = results.collect();
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Calls `deliver` once with the position and the audio of each segment, as soon as it is whole.
/// One of over `most_seconds` is [`AudioError::TooLong`].
fn cut(
    decoder: Result<Decoder, AudioError>,
    segments: &[Option<Segment>],
    most_seconds: f64,
    mut deliver: impl FnMut(usize, Result<Audio, AudioError>),
) {
    let segment = |index: usize| segments[index].unwrap_or(Segment::WHOLE);
    let mut decoder = match decoder {
        Ok(decoder) => decoder,
        Err(cause) => {
            return (0..segments.len()).for_each(|index| deliver(index, Err(cause.clone())));
        }
    };
    let (rate, empty) = (decoder.rate, Audio::empty(&decoder));
    let mut waiting = Vec::from_iter(0..segments.len());
    let most = (most_seconds * f64::from(rate)).min(MOST_SAMPLES as f64);
    let is_too_long = |index: &mut usize| {
        let wanted = segment(*index).samples(rate);
        let end = wanted.end.min(decoder.declared);
        end.saturating_sub(wanted.start) as f64 > most
    };
    for index in waiting.extract_if(.., is_too_long) {
        deliver(index, Err(AudioError::TooLong));
    }
    waiting.sort_by_key(|&index| std::cmp::Reverse(segment(index).samples(rate).start));
    let (mut open, mut block, mut position) = (Vec::<(usize, Audio)>::new(), Vec::new(), 0);

    let ending = loop {
        match decoder.next_block(&mut block) {
            Ok(true) => {}
            ending => break ending,
        }
        let end = position + block.len();
        while let Some(index) = waiting.pop_if(|index| segment(*index).samples(rate).start < end) {
            open.push((index, empty.clone()));
        }
        open.retain_mut(|(index, audio)| {
            let wanted = segment(*index).samples(rate);
            let within = |sample: usize| sample.clamp(position, end) - position;
            let outcome = match audio.extend(&block[within(wanted.start)..within(wanted.end)]) {
                Ok(()) if audio.seconds() > most_seconds => Err(AudioError::TooLong),
                Ok(()) if wanted.end > end => return true,
                Ok(()) => segment(*index)
                    .check(f64::INFINITY)
                    .map(|()| std::mem::replace(audio, empty.clone())),
                Err(cause) => Err(cause),
            };
            deliver(*index, outcome);
            false
        });
        position = end;
        if waiting.is_empty() && open.is_empty() {
            return;
        }
    };
    let seconds = position as f64 / f64::from(rate);
    open.extend(waiting.into_iter().map(|index| (index, empty.clone())));
    for (index, audio) in open {
        let checked = ending.clone().and_then(|_| segment(index).check(seconds));
        deliver(index, checked.map(|()| audio));
    }
}

/// What `make` makes of the audio of each of these utterances of one channel of `input`.
pub(crate) fn map_audio<T>(
    input: Result<Box<dyn Input>, AudioError>,
    utterances: &[&Utterance],
    most_seconds: f64,
    mut make: impl FnMut(usize, Result<Audio, AudioError>) -> T,
) -> Vec<T> {
    let segments = Vec::from_iter(utterances.iter().map(|utterance| utterance.segment));
    let mut results = Vec::from_iter(segments.iter().map(|_| None));
    let decoder = input.and_then(|input| Decoder::open(input, utterances[0].channel));
    cut(decoder, &segments, most_seconds, |index, audio| {
        results[index] = Some(make(index, audio))
    });
    results.into_iter().flatten().collect()
}
