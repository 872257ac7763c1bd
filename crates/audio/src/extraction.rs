//! Features for a list of utterances, and for one of any length.

use std::io::Read;

use crate::cutting::{by_recording, map_audio};
use crate::features::FeatureStream;
use crate::file::Decoder;
use crate::{AudioError, Error, Extractor, Features, Segment, Source, Utterance};

/// The raw features of each utterance, in order, computed on the current rayon pool or read from
/// its archive. Audio of over `most_seconds` gives `None`, and is left for [`Frames`].
///
/// A recording is decoded once, however many utterances it holds. `on_done` is called from any
/// thread as each utterance finishes.
pub fn extract_all(
    utterances: &[Utterance],
    extractor: &Extractor,
    most_seconds: f64,
    on_done: impl Fn() + Sync,
) -> Vec<Result<Option<Features>, Error>> {
    by_recording(utterances, |group| {
        let outcome = |index: usize, features| {
            on_done();
            match features {
                Err(AudioError::TooLong) if most_seconds.is_finite() => Ok(None),
                Err(cause) => Err(group[index].error(cause)),
                Ok(features) => Ok(Some(features)),
            }
        };
        match &group[0].source {
            Source::Archive(place) => {
                Vec::from_iter((0..group.len()).map(|index| outcome(index, place.read())))
            }
            source => map_audio(source.open(), group, most_seconds, |index, audio| {
                outcome(index, audio.and_then(|audio| extractor.compute(&audio)))
            }),
        }
    })
}

/// The raw features of one recording, a few frames at a time and in bounded memory. Together they
/// are exactly those of [`Extractor::extract`].
pub struct Frames<'a> {
    /// What errors name.
    utterance: Utterance,
    decoder: Decoder,
    /// There is none after the end.
    stream: Option<FeatureStream<'a>>,
    block: Vec<f32>,
    position: usize,
}

impl<'a> Frames<'a> {
    /// Those of an utterance's audio.
    pub fn of(utterance: &Utterance, extractor: &'a Extractor) -> Result<Self, Error> {
        Self::new(utterance.clone(), utterance.decoder(), extractor)
    }

    /// Those of a stream, as soon as its bytes arrive. It is in a format of files, or else one
    /// channel of little-endian 16-bit samples at `rate`. `name` stands for it in errors.
    pub fn live(
        name: &str,
        input: impl Read + Send + Sync + 'static,
        rate: u32,
        extractor: &'a Extractor,
    ) -> Result<Self, Error> {
        let decoder = Decoder::live(input, rate);
        Self::new(Utterance::from_path(name), decoder, extractor)
    }

    fn new(
        utterance: Utterance,
        decoder: Result<Decoder, AudioError>,
        extractor: &'a Extractor,
    ) -> Result<Self, Error> {
        let named = |cause| utterance.error(cause);
        let decoder = decoder.map_err(named)?;
        let stream = FeatureStream::new(extractor, decoder.rate, decoder.full_scale);
        Ok(Self {
            stream: Some(stream.map_err(named)?),
            utterance,
            decoder,
            block: Vec::new(),
            position: 0,
        })
    }

    fn advance(&mut self, mut stream: FeatureStream<'a>) -> Result<Features, AudioError> {
        let segment = self.utterance.segment.unwrap_or(Segment::WHOLE);
        let (wanted, start) = (segment.samples(self.decoder.rate), self.position);
        if start >= wanted.end || !self.decoder.next_block(&mut self.block)? {
            segment.check(start as f64 / f64::from(self.decoder.rate))?;
            return stream.finish();
        }
        self.position += self.block.len();
        let within = |sample: usize| sample.clamp(start, self.position) - start;
        let features = stream.push(&self.block[within(wanted.start)..within(wanted.end)])?;
        self.stream = Some(stream);
        Ok(features)
    }
}

impl Iterator for Frames<'_> {
    type Item = Result<Features, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let stream = self.stream.take()?;
        let features = self.advance(stream);
        Some(features.map_err(|cause| self.utterance.error(cause)))
    }
}

impl std::fmt::Debug for Frames<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Frames").field(&self.utterance.id).finish()
    }
}
