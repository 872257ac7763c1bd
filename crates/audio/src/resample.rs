//! Changing the sample rate, a block at a time.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _};

use crate::AudioError;

/// The least filter length, in samples at the lower rate. It keeps 95% of that rate's band.
const FILTER_LENGTH: usize = 512;

/// Its output has no delay, and does not depend on how the input is divided.
pub(crate) struct Resampler {
    /// There is none between equal rates.
    filter: Option<Fft<f32>>,
    rates: [u64; 2],
    input: Vec<f32>,
    output: Vec<f32>,
    /// The part of the filter's delay that is still to be dropped.
    delay: usize,
    taken: u64,
    given: u64,
}

impl Resampler {
    pub fn new(from: u32, to: u32) -> Result<Self, AudioError> {
        // A block is a whole number of periods at both rates. The delay is half a block, so an
        // even number of periods makes it whole samples, which are trimmed exactly.
        let (rates, from, to) = ([from, to].map(u64::from), from as usize, to as usize);
        let divisor = greatest_common_divisor(from, to);
        let periods = FILTER_LENGTH.div_ceil(from.min(to) / divisor);
        let block = periods.next_multiple_of(2) * (from / divisor);
        let filter = (from != to).then(|| Fft::new(from, to, block, 1, FixedSync::Both));
        let filter = filter.transpose().map_err(refusal)?;
        Ok(Self {
            output: vec![0.0; filter.as_ref().map_or(0, Fft::output_frames_max)],
            delay: filter.as_ref().map_or(0, Fft::output_delay),
            filter,
            rates,
            input: Vec::new(),
            taken: 0,
            given: 0,
        })
    }

    /// Appends to `made` what `samples` complete.
    pub fn push(&mut self, mut samples: &[f32], made: &mut Vec<f32>) -> Result<(), AudioError> {
        let Some(filter) = &mut self.filter else {
            made.extend_from_slice(samples);
            return Ok(());
        };
        self.taken += samples.len() as u64;
        let (block, room) = (filter.input_frames_next(), self.output.len());
        while let Some(rest) = samples.split_off(..block - self.input.len()) {
            self.input.extend_from_slice(rest);
            let input = InterleavedSlice::new(&self.input, 1, block).map_err(refusal)?;
            let output = InterleavedSlice::new_mut(&mut self.output, 1, room);
            let counts = filter.process_into_buffer(&input, &mut output.map_err(refusal)?, None);
            let (_, count) = counts.map_err(refusal)?;
            let dropped = self.delay.min(count);
            made.extend_from_slice(&self.output[dropped..count]);
            self.delay -= dropped;
            self.given += (count - dropped) as u64;
            self.input.clear();
        }
        self.input.extend_from_slice(samples);
        Ok(())
    }

    /// Appends the rest, after which it takes no more. A fractional length is rounded up.
    pub fn finish(&mut self, resampled: &mut Vec<f32>) -> Result<(), AudioError> {
        let length = (self.taken * self.rates[1]).div_ceil(self.rates[0]);
        while self.given < length {
            self.push(&[0.0; FILTER_LENGTH], resampled)?;
        }
        resampled.truncate(resampled.len() - (self.given - length) as usize);
        Ok(())
    }
}

fn refusal(cause: impl ToString) -> AudioError {
    AudioError::Resample(cause.to_string())
}

fn greatest_common_divisor(left: usize, right: usize) -> usize {
    match right {
        0 => left,
        _ => greatest_common_divisor(right, left % right),
    }
}
