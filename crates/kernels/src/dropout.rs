//! Dropout whose mask is a function of seed and position, so backward needs no copy of it.

use crate::Seed;
use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Result, require};
use crate::simd::dispatch;

/// Values that share a key. Within them a 32-bit hash is enough, and that one vectorises.
const BLOCK: usize = 1 << 12;

/// Zeroes each value with `probability`, and scales the others to keep the mean. Applied to the
/// output's gradient with the same seed, it gives the input's. A NaN stays NaN.
pub fn dropout(engine: &Engine, values: &[f32], probability: f32, seed: Seed) -> Result<Vec<f32>> {
    let rule = format_args!("dropout is {probability}, but must be at least 0 and below 1");
    require((0.0..1.0).contains(&probability), rule)?;
    let threshold = (f64::from(probability) * f64::from(u32::MAX)) as u32;
    let scale = 1.0 / (1.0 - probability);
    let mut output = vec![0.0; values.len()];
    let share = engine.share(values.len(), MEMORY_COST);
    let share = share.next_multiple_of(BLOCK);
    engine.map_shares(values.chunks(share).zip(output.chunks_mut(share)).enumerate(), |(index, (values, output))| {
        for (block, (values, output)) in values.chunks(BLOCK).zip(output.chunks_mut(BLOCK)).enumerate() {
            let key = seed.at((index * share / BLOCK + block) as u64).bits();
            dispatch!(engine.isa(), _simd => {
                // Read through the closure's references, these would keep the loop scalar.
                let (key, threshold, scale) = (key, threshold, scale);
                for (position, (output, value)) in output.iter_mut().zip(values).enumerate() {
                    *output = value * if hash(key, position as u32) < threshold { 0.0 } else { scale };
                }
            });
        }
    });
    Ok(output)
}

/// MurmurHash3's finaliser, with half of the key entering before each multiplication.
#[inline(always)]
fn hash(key: u64, position: u32) -> u32 {
    let value = position.wrapping_add(key as u32);
    let value = (value ^ (value >> 16)).wrapping_mul(0x85EB_CA6B) ^ (key >> 32) as u32;
    let value = (value ^ (value >> 13)).wrapping_mul(0xC2B2_AE35);
    value ^ (value >> 16)
}
