//! Picking rows by index, which underlies packing, padding and embeddings.

use candle_core::{Device, Result, Shape, Tensor};

use crate::Gradient;
use crate::fused::{self, gradients_of, read};

/// The index of a row that comes from the filler.
pub(crate) const FILLER: u32 = u32::MAX;

/// Which rows to pick, and how to arrange them.
pub(crate) struct Gather {
    /// How many leading dimensions of the source count rows. The others are a row's shape.
    pub source_dims: usize,
    /// Each is a row of the source or [`FILLER`].
    pub indices: Vec<u32>,
    /// The leading dimensions of the result.
    pub leading: Vec<usize>,
    pub filler: f64,
    /// Whether the source's gradient is [`Gradient::Rows`].
    pub sparse: bool,
}

impl Gather {
    /// The rows `indices` of a tensor whose first dimension counts rows.
    pub fn rows(indices: Vec<u32>) -> Self {
        Self {
            source_dims: 1,
            leading: vec![indices.len()],
            indices,
            filler: 0.0,
            sparse: false,
        }
    }

    pub fn apply(self, source: &Tensor) -> Result<Tensor> {
        let row_dims = &source.dims()[self.source_dims..];
        let (width, shape) = (
            row_dims.iter().product::<usize>(),
            Shape::from([&self.leading, row_dims].concat()),
        );
        let _span = fused::span("gather", &[source]);
        if !fused::applies([source]) {
            return self.plain(source, width, shape);
        }
        let stored = read(source)?;
        let (values, mut output) = (&*stored, Vec::with_capacity(shape.elem_count()));
        for &index in &self.indices {
            match index {
                FILLER => output.resize(output.len() + width, self.filler as f32),
                _ => output.extend_from_slice(&values[index as usize * width..][..width]),
            }
        }
        let saved = source.clone();
        fused::record_one("gather", &[source], (output, shape), move |d_output| {
            if self.sparse {
                return Ok(vec![Some(sum_by_row(&self.indices, d_output, width)?)]);
            }
            let mut d_source = vec![0.0; saved.elem_count()];
            add_rows(&mut d_source, &self.indices, &read(d_output)?, width);
            gradients_of([&saved], [d_source])
        })
    }

    fn plain(&self, source: &Tensor, width: usize, shape: Shape) -> Result<Tensor> {
        let rows: usize = source.dims()[..self.source_dims].iter().product();
        if shape.elem_count() == 0 {
            return Tensor::zeros(shape, source.dtype(), source.device());
        }
        let filler =
            Tensor::full(self.filler, (1, width), source.device())?.to_dtype(source.dtype())?;
        let table = if rows == 0 {
            filler
        } else {
            Tensor::cat(&[source.reshape((rows, width))?, filler], 0)?
        };
        let indices = self.indices.iter().map(|&index| index.min(rows as u32));
        table
            .contiguous()?
            .index_select(&Tensor::from_iter(indices, source.device())?, 0)?
            .reshape(shape)
    }
}

/// Adds each row of `values` to the row of `target` that its index names.
fn add_rows(target: &mut [f32], indices: &[u32], values: &[f32], width: usize) {
    for (&index, row) in indices.iter().zip(values.chunks_exact(width.max(1))) {
        if index != FILLER {
            let sums = target[index as usize * width..].iter_mut();
            sums.zip(row).for_each(|(sum, value)| *sum += value);
        }
    }
}

/// The gradient in which row `indices[i]` receives row `i` of `values`.
pub(crate) fn sum_by_row(indices: &[u32], values: &Tensor, width: usize) -> Result<Gradient> {
    let mut rows = indices.to_vec();
    rows.sort_unstable();
    rows.dedup();
    let places: Vec<u32> = indices
        .iter()
        .map(|index| rows.partition_point(|row| row < index) as u32)
        .collect();
    let mut sums = vec![0.0; rows.len() * width];
    add_rows(&mut sums, &places, &read(values)?, width);
    Ok(Gradient::Rows {
        values: Tensor::from_vec(sums, (rows.len(), width), &Device::Cpu)?,
        rows,
    })
}

/// The values of a tensor of ids or labels.
pub(crate) fn integers(what: &str, tensor: &Tensor) -> Result<Vec<i64>> {
    if !tensor.dtype().is_int() {
        return Err(fused::invalid(format!(
            "{what} must be integers, not {}",
            tensor.dtype().as_str()
        )));
    }
    tensor
        .flatten_all()?
        .to_dtype(candle_core::DType::I64)?
        .to_vec1()
}
