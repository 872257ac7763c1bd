//! Batches of whole sequences.

use candle_core::{Device, Tensor};
use refrain_tensor::Packed;

use crate::Result;

/// The indices of sequences with these `lengths`, in batches of similar length for inference. A
/// batch ends once it has `steps`.
pub fn by_length(lengths: impl Iterator<Item = usize>, steps: usize) -> Vec<Vec<usize>> {
    let mut sorted: Vec<(usize, usize)> = lengths.zip(0..).collect();
    sorted.sort_unstable();
    let (mut batches, mut filled) = (Vec::<Vec<usize>>::new(), 0);
    for (length, index) in sorted {
        match batches.last_mut().filter(|_| filled < steps) {
            Some(batch) => batch.push(index),
            None => {
                batches.push(vec![index]);
                filled = 0;
            }
        }
        filled += length;
    }
    batches
}

/// Packs sequences whose rows have `width` values.
pub fn pack(sequences: &[impl AsRef<[f32]>], width: usize) -> Result<Packed> {
    let (rows, packing) = refrain_data::collate(sequences, width)?;
    let rows = Tensor::from_vec(rows, (packing.rows(), width), &Device::Cpu)?;
    Ok(Packed::new(rows, packing)?)
}

/// Packs each sequence's labels.
pub fn pack_labels(sequences: &[impl AsRef<[i64]>]) -> Result<Packed> {
    let (labels, packing) = refrain_data::collate(sequences, 1)?;
    Ok(Packed::new(Tensor::new(labels, &Device::Cpu)?, packing)?)
}
