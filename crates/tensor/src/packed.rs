//! A batch of sequences without padding.

use candle_core::{Device, Module, Result, Tensor};
use refrain_kernels::{Packing, Pooling};

use crate::fused::{self, gradients_of, invalid, read, try_map};
use crate::gather::{FILLER, Gather};
use crate::gradients::Gradient;
use crate::values::number;

/// Sequences of different lengths as one tensor `[total steps, ...]` and its [`Packing`].
///
/// Sequences may come in any order and may be empty. Whatever leaves a `Packed` is in the
/// caller's order again. Every conversion is differentiable.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use refrain_tensor::{Packed, Pooling};
///
/// let short = Tensor::new(&[[1f32]], &Device::Cpu)?;
/// let long = Tensor::new(&[[2f32], [4.0]], &Device::Cpu)?;
/// let batch = Packed::from_sequences(&[short, long])?;
/// assert_eq!(batch.to_padded(0.0)?.to_vec3::<f32>()?, [[[1.0], [0.0]], [[2.0], [4.0]]]);
/// assert_eq!(batch.pool(Pooling::Mean)?.to_vec2::<f32>()?, [[1.0], [3.0]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Packed {
    rows: Tensor,
    packing: Packing,
}

/// A tensor or a [`Packed`]: what a loss takes.
pub trait Rows {
    /// The values.
    fn tensor(&self) -> &Tensor;

    /// Their packing, if they have one.
    fn layout(&self) -> Option<&Packing>;
}

impl Rows for Tensor {
    fn tensor(&self) -> &Tensor {
        self
    }

    fn layout(&self) -> Option<&Packing> {
        None
    }
}

impl Rows for Packed {
    fn tensor(&self) -> &Tensor {
        &self.rows
    }

    fn layout(&self) -> Option<&Packing> {
        Some(&self.packing)
    }
}

/// Rows of the right number but in another order would pair up the wrong steps.
pub(crate) fn check_aligned(first: &impl Rows, second: &impl Rows) -> Result<()> {
    match (first.layout(), second.layout()) {
        (Some(first), Some(second)) if first != second => Err(invalid(format!(
            "the two batches have different lengths: {:?} and {:?}",
            first.lengths(),
            second.lengths()
        ))),
        (Some(packing), None) | (None, Some(packing)) if packing.sequences() > 1 => Err(invalid(
            "one side of the loss is packed and the other is not; pack both, or pass `rows()` if the other is in packed order",
        )),
        _ => Ok(()),
    }
}

/// For each packed row, its row in a source where each sequence begins at its entry of `starts`.
fn sources(packing: &Packing, starts: impl Iterator<Item = usize>) -> Result<Vec<u32>> {
    let mut indices = vec![0; packing.rows()];
    for (sequence, start) in starts.enumerate() {
        for (step, row) in packing.rows_of(sequence).enumerate() {
            indices[row] = u32::try_from(start + step)
                .map_err(|_| invalid("a batch has at most 2^32 steps"))?;
        }
    }
    Ok(indices)
}

impl Packed {
    /// Rows that are already in the order of `packing`.
    pub fn new(rows: Tensor, packing: Packing) -> Result<Self> {
        let (count, dims) = (packing.rows(), rows.dims());
        if dims.first() != Some(&count) {
            return Err(invalid(format!(
                "the lengths add up to {count} rows, but the tensor has shape {dims:?}"
            )));
        }
        Ok(Self { rows, packing })
    }

    /// Packs one or more sequences, each `[length, ...]`.
    pub fn from_sequences<T: AsRef<Tensor>>(sequences: &[T]) -> Result<Self> {
        let Some(first) = sequences.first().map(AsRef::as_ref) else {
            return Err(invalid("a batch needs at least one sequence"));
        };
        let (mut lengths, mut filled) = (Vec::new(), Vec::new());
        for (index, sequence) in sequences.iter().map(AsRef::as_ref).enumerate() {
            if sequence.rank() == 0 || sequence.dims().get(1..) != first.dims().get(1..) {
                return Err(invalid(format!(
                    "sequence {index} has shape {:?} and sequence 0 has {:?}; each is [length, ...], and only lengths may differ",
                    sequence.dims(),
                    first.dims()
                )));
            }
            lengths.push(sequence.dims()[0]);
            filled.extend((sequence.dims()[0] > 0).then_some(sequence));
        }
        let joined = match filled[..] {
            [] => first.clone(),
            _ => Tensor::cat(&filled, 0)?,
        };
        let packing = Packing::new(&lengths);
        let starts = lengths.iter().scan(0, |next, length| {
            Some(std::mem::replace(next, *next + length))
        });
        let rows = Gather::rows(sources(&packing, starts)?).apply(&joined)?;
        Self::new(rows, packing)
    }

    /// Packs `[sequences, steps, ...]`. What lies past a sequence's length is never read.
    pub fn from_padded(padded: &Tensor, lengths: &[usize]) -> Result<Self> {
        let fit = |steps| lengths.iter().all(|&length| length <= steps);
        let steps = match *padded.dims() {
            [sequences, steps, ..] if sequences == lengths.len() && fit(steps) => steps,
            _ => {
                return Err(invalid(format!(
                    "lengths {lengths:?} do not fit a [sequences, steps, ...] tensor of shape {:?}",
                    padded.dims()
                )));
            }
        };
        let packing = Packing::new(lengths);
        let starts = (0..lengths.len()).map(|sequence| sequence * steps);
        let mut gather = Gather::rows(sources(&packing, starts)?);
        gather.source_dims = 2;
        Self::new(gather.apply(padded)?, packing)
    }

    /// `[total steps, ...]`, in the order of the packing.
    pub fn rows(&self) -> &Tensor {
        &self.rows
    }

    /// Where each sequence's rows lie.
    pub fn packing(&self) -> &Packing {
        &self.packing
    }

    /// The length of each sequence.
    pub fn lengths(&self) -> &[usize] {
        self.packing.lengths()
    }

    /// The batch on `device`, which costs nothing if it is there already.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Self::new(self.rows.to_device(device)?, self.packing.clone())
    }

    /// The batch after `module`, which works on each row alone: a layer or a closure.
    pub fn apply(&self, module: &impl Module) -> Result<Self> {
        Self::new(module.forward(&self.rows)?, self.packing.clone())
    }

    /// `[sequences, longest length, ...]`, with `filler` past each sequence's end.
    pub fn to_padded(&self, filler: f64) -> Result<Tensor> {
        self.to_padded_steps(self.packing.steps(), filler)
    }

    /// `[sequences, steps, ...]`, with `filler` past each sequence's end.
    pub fn to_padded_steps(&self, steps: usize, filler: f64) -> Result<Tensor> {
        let longest = self.packing.steps();
        if steps < longest {
            let message = format!("a sequence of {longest} steps cannot be padded to {steps}");
            return Err(invalid(message));
        }
        let dtype = self.rows.dtype();
        if dtype.is_int() && number(&Tensor::new(filler, &Device::Cpu)?.to_dtype(dtype)?)? != filler
        {
            let message = format!("rows of {} cannot be padded with {filler}", dtype.as_str());
            return Err(invalid(message));
        }
        let sequences = self.packing.sequences();
        let fillers = || std::iter::repeat(FILLER);
        let padded = |sequence| self.indices_of(sequence).chain(fillers()).take(steps);
        let mut gather = Gather::rows((0..sequences).flat_map(padded).collect());
        (gather.leading, gather.filler) = (vec![sequences, steps], filler);
        gather.apply(&self.rows)
    }

    /// Each sequence as `[length, ...]`.
    pub fn to_sequences(&self) -> Result<Vec<Tensor>> {
        let indices = (0..self.packing.sequences()).flat_map(|own| self.indices_of(own));
        let (joined, mut end) = (Gather::rows(indices.collect()).apply(&self.rows)?, 0);
        let sequences = try_map(self.lengths(), |&length| {
            end += length;
            joined.detach().narrow(0, end - length, length)
        })?;
        // As one operation, since each `narrow` would have a gradient as large as the whole batch.
        let saved = sequences.clone();
        fused::record_tensors("sequences", &[&joined], sequences, move |d_sequences| {
            let pairs = saved.iter().zip(d_sequences);
            let filled = pairs.filter(|(own, _)| own.elem_count() > 0);
            let parts = try_map(filled, |(own, given)| {
                given.clone().map_or_else(|| own.zeros_like(), Ok)
            })?;
            let d_joined = (!parts.is_empty()).then(|| Tensor::cat(&parts, 0));
            Ok(vec![d_joined.transpose()?.map(Gradient::Dense)])
        })
    }

    /// `[sequences, features]` from rows of features. An empty sequence gives zeros.
    pub fn pool(&self, pooling: Pooling) -> Result<Tensor> {
        let (_, features) = self.rows.dims2()?;
        let _span = fused::span("pool", &[&self.rows]);
        if !fused::applies([&self.rows]) {
            return self.pool_plain(pooling, features);
        }
        let output = pooling.forward(&self.packing, &read(&self.rows)?, features);
        let output = output.map_err(invalid)?;
        let (Self { rows, packing }, shape) = (self.clone(), (self.packing.sequences(), features));
        let backward = move |d_output: &Tensor| {
            let d_rows = pooling.backward(&packing, &read(&rows)?, features, &read(d_output)?);
            gradients_of([&rows], [d_rows.map_err(invalid)?])
        };
        fused::record_one("pool", &[&self.rows], (output, shape.into()), backward)
    }

    fn pool_plain(&self, pooling: Pooling, features: usize) -> Result<Tensor> {
        let pool = |steps: &Tensor| match (steps.dim(0)?, pooling) {
            (0, _) => Tensor::zeros(features, steps.dtype(), steps.device()),
            (_, Pooling::Sum) => steps.sum(0),
            (_, Pooling::Mean) => steps.mean(0),
            (_, Pooling::Max) => steps.gather(&steps.argmax_keepdim(0)?, 0)?.squeeze(0),
            (length, Pooling::Last) => steps.get(length - 1),
            _ => Err(invalid(format!("{pooling:?} pooling needs f32 on the CPU"))),
        };
        Tensor::stack(&try_map(&self.to_sequences()?, pool)?, 0)
    }

    fn indices_of(&self, sequence: usize) -> impl Iterator<Item = u32> {
        self.packing.rows_of(sequence).map(|row| row as u32)
    }
}
