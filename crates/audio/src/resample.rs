//! Changing the sample rate of a whole recording.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};

use crate::AudioError;
use crate::audio::MOST_SAMPLES;

/// The least filter length, in samples at the lower rate. It keeps 95% of that rate's band.
const FILTER_LENGTH: usize = 512;

pub(crate) fn resample(samples: &[f32], from: u32, to: u32) -> Result<Vec<f32>, AudioError> {
    let length = (samples.len() as u64 * u64::from(to)).div_ceil(from.into());
    if length > MOST_SAMPLES as u64 {
        return Err(AudioError::TooLong);
    }
    if length == 0 {
        return Ok(Vec::new());
    }
    // A block is a whole number of periods at both rates. The delay is half a block, so an even
    // number of periods makes it whole samples, which are trimmed exactly.
    let (from, to) = (from as usize, to as usize);
    let divisor = greatest_common_divisor(from, to);
    let periods = FILTER_LENGTH
        .div_ceil(from.min(to) / divisor)
        .next_multiple_of(2);
    let block = periods * (from / divisor);

    let mut resampler = Fft::<f32>::new(from, to, block, 1, FixedSync::Both).map_err(refusal)?;
    let input = InterleavedSlice::new(samples, 1, samples.len()).map_err(refusal)?;
    let mut output = resampler
        .process_all(&input, samples.len(), None)
        .map_err(refusal)?
        .take_data();
    // rubato finds the length in floating point, which can make it one too long.
    output.resize(length as usize, 0.0);
    Ok(output)
}

fn refusal(cause: impl ToString) -> AudioError {
    AudioError::Resample(cause.to_string())
}

fn greatest_common_divisor(left: usize, right: usize) -> usize {
    if right == 0 {
        left
    } else {
        greatest_common_divisor(right, left % right)
    }
}
