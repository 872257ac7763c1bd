//! Measuring each utterance of a list.

use crate::cutting::{by_recording, map_audio};
use crate::{Error, Source, Utterance};

/// What an utterance turned out to be when it was read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Measured {
    /// A recording, or part of one.
    Audio {
        /// Its length.
        seconds: f64,
        /// Its sample rate in hertz.
        rate: u32,
        /// Whether all its samples are the same.
        silent: bool,
    },
    /// A matrix in an archive.
    Features {
        /// Its rows.
        frames: usize,
        /// Its columns.
        width: usize,
    },
}

/// Reads all of each utterance, on the current rayon pool. `on_done` is called from any thread as
/// each one finishes.
pub fn measure_all(
    utterances: &[Utterance],
    on_done: impl Fn() + Sync,
) -> Vec<Result<Measured, Error>> {
    by_recording(utterances, |group| {
        let outcome = |index: usize, measured: Result<_, _>| {
            on_done();
            measured.map_err(|cause| group[index].error(cause))
        };
        match &group[0].source {
            Source::Archive(place) => {
                let measured = place.read().map(|features| Measured::Features {
                    frames: features.frames(),
                    width: features.width(),
                });
                Vec::from_iter((0..group.len()).map(|index| outcome(index, measured.clone())))
            }
            source => map_audio(source.open(), group, f64::INFINITY, |index, audio| {
                let measured = audio.map(|audio| Measured::Audio {
                    seconds: audio.seconds(),
                    rate: audio.rate,
                    silent: audio.samples.windows(2).all(|pair| pair[0] == pair[1]),
                });
                outcome(index, measured)
            }),
        }
    })
}
