//! Picking rows by index, which underlies packing, padding and embeddings.

use candle_core::{DType, Device, Result, Shape, Tensor};
use refrain_kernels::Picking;

use crate::fused::{self, gradients_of, invalid, read, try_map};
use crate::gradients::sum_by_row;

/// The index of a row that comes from the filler.
pub(crate) const FILLER: u32 = Picking::FILLER;

/// Which rows to pick, and how to arrange them.
pub(crate) struct Gather {
    /// How many leading dimensions of the source count rows. The others are a row's shape.
    pub source_dims: usize,
    /// Each is a row of the source or [`FILLER`].
    pub indices: Vec<u32>,
    /// The leading dimensions of the result.
    pub leading: Vec<usize>,
    pub filler: f64,
    /// Whether the source's gradient is [`Gradient::Rows`](crate::Gradient::Rows).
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
        let width = row_dims.iter().product::<usize>();
        let shape = Shape::from([&self.leading, row_dims].concat());
        let _span = fused::span("gather", &[source]);
        if fused::applies([source]) {
            return self.fused(&[source], width, shape);
        }
        if !self.sparse || shape.elem_count() == 0 {
            return self.plain(source, width, shape);
        }
        let output = self.plain(&source.detach(), width, shape)?;
        let backward = move |d_outputs: &[Option<Tensor>]| {
            let by_row = |d_output| sum_by_row(&self.indices, d_output, width);
            Ok(vec![d_outputs[0].as_ref().map(by_row).transpose()?])
        };
        Ok(fused::record_tensors("gather", &[source], vec![output], backward)?.remove(0))
    }

    fn fused(self, sources: &[&Tensor], width: usize, shape: Shape) -> Result<Tensor> {
        let engine = fused::engine()?;
        let values = try_map(sources.iter().copied(), read)?;
        let values: Vec<&[f32]> = values.iter().map(|values| &**values).collect();
        let indices = &self.indices[..];
        let output = Picking { indices, width }.forward(&engine, &values, self.filler as f32);
        let output = output.map_err(invalid)?;
        let saved: Vec<Tensor> = sources.iter().copied().cloned().collect();
        fused::record_one("gather", sources, (output, shape), move |d_output| {
            if self.sparse {
                return Ok(vec![Some(sum_by_row(&self.indices, d_output, width)?)]);
            }
            let (indices, d_output) = (&self.indices[..], read(d_output)?);
            let (picking, mut end) = (Picking { indices, width }, 0);
            let d_sources = try_map(&saved, |source| {
                let start = end;
                end += source.elem_count() / width.max(1);
                let d_source = picking.backward(&engine, start..end, &d_output);
                d_source.map_err(invalid)
            })?;
            gradients_of(&saved, d_sources)
        })
    }

    fn plain(&self, source: &Tensor, width: usize, shape: Shape) -> Result<Tensor> {
        let rows: usize = source.dims()[..self.source_dims].iter().product();
        if shape.elem_count() == 0 {
            return Tensor::zeros(shape, source.dtype(), source.device());
        }
        let filler = || {
            let row = Tensor::full(self.filler, (1, width), &Device::Cpu)?;
            row.to_dtype(source.dtype())?.to_device(source.device())
        };
        let table = match rows {
            0 => filler()?,
            _ if self.indices.contains(&FILLER) => {
                Tensor::cat(&[source.reshape((rows, width))?, filler()?], 0)?
            }
            _ => source.reshape((rows, width))?,
        };
        let indices = self.indices.iter().map(|&index| index.min(rows as u32));
        let indices = Tensor::from_iter(indices, source.device())?;
        let picked = table.contiguous()?.index_select(&indices, 0)?;
        picked.reshape(shape)
    }
}

/// Rows of several `sources`, one after another in a tensor of `shape`. A row is the last
/// dimension, which all sources share, and `indices` count rows on through all of them.
pub fn pick_rows(
    sources: &[&Tensor],
    indices: impl IntoIterator<Item = usize>,
    shape: impl Into<Shape>,
) -> Result<Tensor> {
    let (_span, shape) = (fused::span("gather", sources), shape.into());
    let last = |source: &&Tensor| source.dims().last().copied();
    let width = sources.first().and_then(last).unwrap_or(0);
    let values: usize = sources.iter().map(|source| source.elem_count()).sum();
    let rows = values / width.max(1);
    let gather = Gather::rows(try_map(indices, |index| {
        let known = u32::try_from(index).ok().filter(|_| index < rows);
        known.ok_or_else(|| invalid(format!("there is no row {index} among {rows}")))
    })?);
    let is_ragged = sources.iter().any(|source| last(source) != Some(width));
    let count = gather.indices.len();
    if is_ragged || width == 0 || count * width != shape.elem_count() {
        let shapes: Vec<_> = sources.iter().map(|source| source.dims()).collect();
        let message = format!("{count} rows of shapes {shapes:?} do not make shape {shape:?}");
        return Err(invalid(message));
    }
    if fused::applies(sources.iter().copied()) {
        return gather.fused(sources, width, shape);
    }
    let tables = try_map(sources, |source| source.reshape(((), width)))?;
    gather.plain(&Tensor::cat(&tables, 0)?, width, shape)
}

/// The values of a tensor of ids or labels.
pub(crate) fn integers(what: &str, tensor: &Tensor) -> Result<Vec<i64>> {
    if !tensor.dtype().is_int() {
        let dtype = tensor.dtype().as_str();
        return Err(invalid(format!("{what} must be integers, not {dtype}")));
    }
    tensor.flatten_all()?.to_dtype(DType::I64)?.to_vec1()
}
