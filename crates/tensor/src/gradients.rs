//! The gradients of a loss, dense or by rows.

use std::cell::RefCell;
use std::collections::HashMap;

use candle_core::{Device, Result, Tensor, TensorId};
use refrain_kernels::Picking;

use crate::backend::{applies, engine};
use crate::error::{invalid, try_map};
use crate::values::read;

/// The gradient of one parameter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Gradient {
    /// A tensor of the parameter's shape.
    Dense(Tensor),
    /// Some rows of a table. All others are zero.
    Rows {
        /// The rows' indices, ascending and distinct.
        rows: Vec<u32>,
        /// `[rows, features]`
        values: Tensor,
    },
}

impl Gradient {
    /// The stored values: all of them, or those of the listed rows.
    pub fn values(&self) -> &Tensor {
        let (Self::Dense(values) | Self::Rows { values, .. }) = self;
        values
    }

    /// The gradient as a tensor of the shape of `parameter`.
    pub fn to_dense(&self, parameter: &Tensor) -> Result<Tensor> {
        match self {
            Self::Dense(values) => Ok(values.clone()),
            Self::Rows { rows, .. } if rows.is_empty() => parameter.zeros_like(),
            Self::Rows { .. } => self.add_to(&parameter.zeros_like()?),
        }
    }

    fn add_to(&self, dense: &Tensor) -> Result<Tensor> {
        match self {
            Self::Dense(values) => dense + values,
            Self::Rows { rows, .. } if rows.is_empty() => Ok(dense.clone()),
            Self::Rows { rows, values } => {
                dense.index_add(&Tensor::new(&rows[..], dense.device())?, values, 0)
            }
        }
    }

    fn plus(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Self::Dense(dense), other) | (other, Self::Dense(dense)) => {
                other.add_to(dense).map(Self::Dense)
            }
            (Self::Rows { rows, values }, Self::Rows { rows: more, .. }) => {
                let joined = Tensor::cat(&[values, other.values()], 0)?;
                sum_by_row(&[&rows[..], more].concat(), &joined, values.dim(1)?)
            }
        }
    }
}

/// The gradient in which row `indices[i]` receives row `i` of `values`.
pub(crate) fn sum_by_row(indices: &[u32], values: &Tensor, width: usize) -> Result<Gradient> {
    let mut rows = indices.to_vec();
    rows.sort_unstable();
    rows.dedup();
    let place = |index| rows.partition_point(|row| row < index) as u32;
    let places: Vec<u32> = indices.iter().map(place).collect();
    if !applies([values]) {
        let mut sums = Tensor::zeros((rows.len(), width), values.dtype(), values.device())?;
        if sums.elem_count() > 0 {
            let values = values.reshape((places.len(), width))?.contiguous()?;
            sums = sums.index_add(&Tensor::new(places, values.device())?, &values, 0)?;
        }
        return Ok(Gradient::Rows { rows, values: sums });
    }
    let indices = &places[..];
    let sums = Picking { indices, width }.backward(&engine()?, 0..rows.len(), &read(values)?);
    let values = Tensor::from_vec(sums.map_err(invalid)?, (rows.len(), width), &Device::Cpu)?;
    Ok(Gradient::Rows { rows, values })
}

/// A kernel's results as the gradients of `inputs`, in order. `None` stays zero.
pub fn gradients_of<'a>(
    inputs: impl IntoIterator<Item = &'a Tensor>,
    values: impl IntoIterator<Item = impl Into<Option<Vec<f32>>>>,
) -> Result<Vec<Option<Gradient>>> {
    let dense = |input: &Tensor, values| {
        Tensor::from_vec(values, input.shape(), &Device::Cpu).map(Gradient::Dense)
    };
    try_map(inputs.into_iter().zip(values), |(input, values)| {
        values.into().map(|values| dense(input, values)).transpose()
    })
}

/// A loss over nothing has a mean of zero.
pub(crate) fn reciprocal(weight: f64) -> f64 {
    if weight == 0.0 { 0.0 } else { 1.0 / weight }
}

/// The gradients of a loss's sum, with that sum and its weight.
///
/// The division by the weight is left to the optimiser. So the gradients of several batches, or
/// of several machines, [`add`](Self::add) up to those of the joined batch.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    by_parameter: HashMap<TensorId, Gradient>,
    sum: f64,
    weight: f64,
}

thread_local! {
    /// The gradients that fused operations have left during the current backward pass.
    static COLLECTED: RefCell<Option<Gradients>> = const { RefCell::new(None) };
}

/// Puts the enclosing collection back, even after a panic.
struct Outer(Option<Gradients>);

impl Drop for Outer {
    fn drop(&mut self) {
        COLLECTED.set(self.0.take());
    }
}

/// Runs `kernel` outside the collection. While it waits for the pool, this thread may take on
/// someone else's backward pass.
pub(crate) fn uncollected<R>(kernel: impl FnOnce() -> R) -> R {
    let _outer = Outer(COLLECTED.take());
    kernel()
}

/// What candle is to add to the gradient of `input`. During [`Gradients::of`], a parameter's
/// gradient is kept from candle, which would make it dense and copy it twice.
pub(crate) fn collect(input: &Tensor, gradient: Gradient) -> Result<Option<Tensor>> {
    COLLECTED.with_borrow_mut(|collected| match collected {
        Some(collected) if input.is_variable() => {
            collected.insert(input.id(), gradient).map(|()| None)
        }
        _ => gradient.to_dense(input).map(Some),
    })
}

impl Gradients {
    /// No gradients yet, of a loss with this sum and weight.
    pub fn new(sum: f64, weight: f64) -> Self {
        Self {
            sum,
            weight,
            ..Self::default()
        }
    }

    /// Adds to the gradient of `parameter`, whose shape it must fit.
    pub fn add_to(&mut self, parameter: &Tensor, gradient: Gradient) -> Result<()> {
        let fits = match (&gradient, parameter.dims()) {
            (Gradient::Dense(values), dims) => values.dims() == dims,
            (Gradient::Rows { rows, values }, &[count, width]) => {
                values.dims() == [rows.len(), width]
                    && rows.is_sorted_by(|a, b| a < b)
                    && rows.last().is_none_or(|&last| (last as usize) < count)
            }
            _ => false,
        };
        if !fits {
            let (own, dims) = (gradient.values().dims(), parameter.dims());
            return Err(invalid(format!(
                "a gradient of shape {own:?}, or its rows, do not fit a parameter of shape {dims:?}"
            )));
        }
        self.insert(parameter.id(), gradient)
    }

    /// Goes backward from `loss`, whose value is `sum`.
    pub(crate) fn of(loss: &Tensor, sum: f64, weight: f64) -> Result<Self> {
        let _outer = Outer(COLLECTED.replace(Some(Self::new(sum, weight))));
        let store = loss.backward()?;
        let mut gradients = COLLECTED.take().unwrap_or_default();
        // candle's store also has entries for constants, which accumulation would pile up.
        for node in loss.sorted_nodes() {
            if let Some(dense) = store.get(node).filter(|_| node.is_variable()) {
                // candle's gradients hold on to the graph that they came from.
                gradients.insert(node.id(), Gradient::Dense(dense.detach()))?;
            }
        }
        Ok(gradients)
    }

    fn insert(&mut self, id: TensorId, gradient: Gradient) -> Result<()> {
        let total = match self.by_parameter.get(&id) {
            Some(earlier) => earlier.plus(&gradient)?,
            None => gradient,
        };
        self.by_parameter.insert(id, total);
        Ok(())
    }

    /// The gradient of the loss's sum, or `None` if the loss does not depend on `parameter`.
    pub fn get(&self, parameter: &Tensor) -> Option<&Gradient> {
        self.by_parameter.get(&parameter.id())
    }

    /// Adds the gradients, the sum and the weight of another batch.
    pub fn add(&mut self, other: Self) -> Result<()> {
        self.sum += other.sum;
        self.weight += other.weight;
        let mut others = other.by_parameter.into_iter();
        others.try_for_each(|(id, gradient)| self.insert(id, gradient))
    }

    /// The loss's sum.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The loss's weight.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The mean loss, or zero if nothing counted.
    pub fn loss(&self) -> f32 {
        (self.sum * reciprocal(self.weight)) as f32
    }
}
