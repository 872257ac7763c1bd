//! The sample rates, lengths and channels that a recording may have.

use std::ops::RangeInclusive;

pub(crate) const RATES: RangeInclusive<u32> = 1_000..=768_000;
/// 2 GiB of samples, which is nine hours at 16 kHz.
pub(crate) const MOST_SAMPLES: usize = 1 << 29;
pub(crate) const MOST_CHANNELS: usize = 256;
