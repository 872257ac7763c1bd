//! The features of a training corpus, kept on disk so that it may exceed memory.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use refrain_data::Seed;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};

use crate::cutting::{by_recording, map_audio};
use crate::eviction::mark_used;
use crate::file::Input;
use crate::{
    Audio, AudioError, Error, Extractor, Features, Source, Surroundings, Utterance, Variation,
};

/// Part of every key. Change it with the layout of a file, or with any computed value.
const VERSION: u32 = 2;
/// The longest utterance that is trained on.
const LONGEST_SECONDS: f64 = 3600.0;

/// What turns a whole utterance's features into those that are kept. Its `Debug` text is part of
/// every key.
pub trait Encoder: std::fmt::Debug + Send + Sync {
    /// The values in a frame of the result.
    fn width(&self) -> usize;
    /// The result.
    fn encode(&self, raw: Features) -> Result<Features, Error>;
}

/// Computes features once, and hands them out again.
///
/// An entry is named by a digest of the recording's bytes, the segment, the channel, the settings
/// and the variation, so a change to any of them is a new entry. It is written atomically and has a
/// checksum; one that is damaged or gone is computed again. Any number of runs may share a folder,
/// which [`trim_cache`](crate::trim_cache) keeps to a size.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
    extractor: Extractor,
    variations: Vec<Variation>,
    surroundings: Arc<Surroundings>,
    encoder: Option<Arc<dyn Encoder>>,
}

/// The features of an utterance, ready to [load](Cache::load).
#[derive(Clone, Debug)]
pub struct Cached {
    /// A digest of the recording's bytes, or of the features in an archive.
    pub digest: u64,
    /// The frames of each variation. Features from an archive have just one.
    pub frames: Vec<usize>,
    /// The values in a frame.
    pub width: usize,
    /// Each variation's features, if they are not on disk.
    held: Vec<Features>,
}

impl Cached {
    fn new(digest: u64, frames: Vec<usize>, width: usize) -> Self {
        Self {
            digest,
            frames,
            width,
            held: Vec::new(),
        }
    }

    /// The size of its entries in a cache's folder.
    pub fn bytes(&self) -> u64 {
        let sizes = self.frames.iter().map(|frames| 4 * frames * self.width + 8);
        sizes.sum::<usize>() as u64
    }
}

impl Cache {
    /// A cache of these variations of each utterance. Without a `folder`, all stay in memory.
    pub fn new(
        folder: Option<&Path>,
        extractor: Extractor,
        variations: Vec<Variation>,
    ) -> Result<Self, Error> {
        if let Some(folder) = folder {
            let writable = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            let path = folder.into();
            writable.map_err(|cause| Error::Write { path, cause })?;
        }
        Ok(Self {
            folder: folder.map(Into::into),
            extractor,
            variations,
            surroundings: Arc::default(),
            encoder: None,
        })
    }

    /// The same with its variations in these `surroundings`, and any `encoder` after the extractor.
    #[doc(hidden)]
    #[must_use]
    pub fn with(mut self, surroundings: Surroundings, encoder: Option<Arc<dyn Encoder>>) -> Self {
        (self.surroundings, self.encoder) = (surroundings.into(), encoder);
        self
    }

    fn width(&self) -> usize {
        let raw = self.extractor.config().raw_width();
        self.encoder.as_ref().map_or(raw, |encoder| encoder.width())
    }

    /// Whether it has a folder.
    #[doc(hidden)]
    pub fn is_on_disk(&self) -> bool {
        self.folder.is_some()
    }

    /// Makes sure of each utterance's features, on the current rayon pool. `on_done` is called from
    /// any thread as each one finishes, with whether its features had to be computed.
    pub fn fill(
        &self,
        utterances: &[Utterance],
        on_done: impl Fn(bool) + Sync,
    ) -> Vec<Result<Cached, Error>> {
        by_recording(utterances, |group| {
            let failed = |cause: AudioError| {
                Vec::from_iter(group.iter().map(|own| Err(own.error(cause.clone()))))
            };
            let Source::Archive(place) = &group[0].source else {
                return self.fill_recording(group, &on_done).unwrap_or_else(failed);
            };
            place.read().map_or_else(failed, |features| {
                let (digest, frames) = (xxh3_64(&encode(&features)), features.frames());
                let cached = |_| {
                    on_done(false);
                    Ok(Cached::new(digest, vec![frames], features.width()))
                };
                group.iter().map(cached).collect()
            })
        })
    }

    fn fill_recording(
        &self,
        group: &[&Utterance],
        on_done: &impl Fn(bool),
    ) -> Result<Vec<Result<Cached, Error>>, AudioError> {
        let mut input = group[0].source.open()?;
        let (digest, width) = (digest_of(&mut input)?, self.width());
        let look_up = |utterance: &&Utterance| {
            let frames = |variation| {
                let path = self.path(utterance, digest, variation)?;
                mark_used(&path);
                Some(self.read(&path)?.frames())
            };
            let frames = self.variations.iter().map(frames).collect::<Option<_>>()?;
            on_done(false);
            Some(Cached::new(digest, frames, width))
        };
        let found: Vec<Option<Cached>> = group.iter().map(look_up).collect();
        let missing = group.iter().zip(&found).filter(|(_, own)| own.is_none());
        let missing: Vec<&Utterance> = missing.map(|(utterance, _)| *utterance).collect();
        let compute = |index: usize, audio: Result<Audio, AudioError>| {
            on_done(true);
            let utterance = missing[index];
            let mut cached = Cached::new(digest, Vec::new(), width);
            let audio = audio.map_err(|cause| utterance.error(cause))?;
            for variation in &self.variations {
                let features = self.compute(utterance, digest, &audio, variation)?;
                cached.frames.push(features.frames());
                if self.path(utterance, digest, variation).is_none() {
                    cached.held.push(features);
                }
            }
            Ok(cached)
        };
        let mut computed = match missing.is_empty() {
            true => Vec::new(),
            false => map_audio(Ok(input), &missing, LONGEST_SECONDS, compute),
        }
        .into_iter();
        let or_computed = |found: Option<Cached>| found.map(Ok).or_else(|| computed.next());
        Ok(found.into_iter().filter_map(or_computed).collect())
    }

    /// The raw features of one of the variations of `utterance`, for which `fill` gave `cached`.
    pub fn load(
        &self,
        utterance: &Utterance,
        cached: &Cached,
        variation: usize,
    ) -> Result<Features, Error> {
        let absent = || Error::Features(format!("{} has no variation {variation}", utterance.id));
        let frames = *cached.frames.get(variation).ok_or_else(absent)?;
        let features = match (&utterance.source, cached.held.get(variation)) {
            (_, Some(held)) => held.clone(),
            (Source::Archive(place), _) => place.read().map_err(|cause| utterance.error(cause))?,
            (source, _) => {
                let variation = self.variations.get(variation).ok_or_else(absent)?;
                let path = self.path(utterance, cached.digest, variation);
                let digest_now = || digest_of(&mut source.open()?);
                match path.and_then(|path| self.read(&path)) {
                    Some(features) => features,
                    None if digest_now() == Ok(cached.digest) => {
                        self.compute(utterance, cached.digest, &utterance.read()?, variation)?
                    }
                    None => return Err(utterance.error(AudioError::Changed)),
                }
            }
        };
        if (features.frames(), features.width()) != (frames, cached.width) {
            return Err(utterance.error(AudioError::Changed));
        }
        Ok(features)
    }

    /// Also writes the entry.
    fn compute(
        &self,
        utterance: &Utterance,
        digest: u64,
        audio: &Audio,
        variation: &Variation,
    ) -> Result<Features, Error> {
        let seed = Seed::new(digest).named(&format!("{:?} {variation:?}", utterance.segment));
        let rate = self.extractor.config().sample_rate;
        let varied = variation.apply(audio, rate, seed, &self.surroundings);
        let features = varied.and_then(|audio| self.extractor.compute(&audio));
        let mut features = features.map_err(|cause| utterance.error(cause))?;
        if let Some(encoder) = &self.encoder {
            features = encoder.encode(features)?;
        }
        if let Some(path) = self.path(utterance, digest, variation) {
            write(&path, &encode(&features)).map_err(|cause| Error::Write { path, cause })?;
        }
        Ok(features)
    }

    /// Audio that is built into the program is not worth a file.
    fn path(&self, utterance: &Utterance, digest: u64, variation: &Variation) -> Option<PathBuf> {
        let is_built_in = matches!(utterance.source, Source::Memory(_));
        let folder = self.folder.as_ref().filter(|_| !is_built_in)?;
        let mut raw = self.extractor.config().clone();
        (raw.deltas, raw.normalization) = (0, Default::default());
        let (segment, channel) = (utterance.segment, utterance.channel);
        let mut key = format!("{VERSION} {digest} {segment:?} {channel:?} {raw:?} {variation:?}");
        key.extend((*variation != Variation::NONE).then(|| format!("{:?}", self.surroundings)));
        key.extend(self.encoder.as_ref().map(|own| format!(" {own:?}")));
        let name = format!("{:032x}", xxh3_128(key.as_bytes()));
        Some(folder.join(&name[..2]).join(&name[2..]))
    }

    fn read(&self, path: &Path) -> Option<Features> {
        let bytes = fs::read(path).ok()?;
        let (values, checksum) = bytes.split_last_chunk()?;
        let numbers = values.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        let features = Features::new(numbers.collect(), self.width()).ok()?;
        (xxh3_64(values).to_le_bytes() == *checksum).then_some(features)
    }
}

/// The values, and then their checksum.
fn encode(features: &Features) -> Vec<u8> {
    let mut bytes = Vec::from_iter(features.values().iter().flat_map(|own| own.to_le_bytes()));
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    mark_used(path);
    Ok(())
}

/// Leaves `input` at its start.
fn digest_of(input: &mut Box<dyn Input>) -> Result<u64, AudioError> {
    let (mut hash, mut block) = (Xxh3::new(), [0; 1 << 14]);
    while let count @ 1.. = io::Read::read(input, &mut block)? {
        hash.update(&block[..count]);
    }
    input.rewind()?;
    Ok(hash.digest())
}
