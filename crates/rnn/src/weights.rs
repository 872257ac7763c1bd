//! The parameters of one layer.

use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;
use refrain_kernels::{Cell, LayerShape, Weights};
use refrain_tensor::fused::{try_map, uniform};

use crate::RecurrentConfig;

#[derive(Clone, Debug)]
pub(crate) struct LayerWeights {
    pub shape: LayerShape,
    pub directions: Vec<Weights<Tensor>>,
}

impl LayerWeights {
    /// Layer number `layer` of a stack, under PyTorch's names such as `weight_ih_l0_reverse`.
    pub fn new(
        cell: Cell,
        config: &RecurrentConfig,
        layer: usize,
        builder: &VarBuilder,
    ) -> Result<Self> {
        let input = match layer {
            0 => config.input,
            _ => config.output(),
        };
        let hidden = config.hidden;
        let (rows, init) = (cell.gates() * hidden, uniform(hidden));
        let direction = |suffix: &&str| {
            let get = |name: &str, dims: &[usize]| {
                builder.get_with_hints(dims, &format!("{name}_l{layer}{suffix}"), init)
            };
            Ok(Weights {
                weight_ih: get("weight_ih", &[rows, input])?,
                weight_hh: get("weight_hh", &[rows, hidden])?,
                biases: match config.bias {
                    true => Some([get("bias_ih", &[rows])?, get("bias_hh", &[rows])?]),
                    false => None,
                },
            })
        };
        let directions = try_map(&["", "_reverse"][..config.directions()], direction)?;
        let shape = LayerShape {
            cell,
            input,
            hidden,
        };
        Ok(Self { shape, directions })
    }

    /// Every tensor, in the order of [`flatten`].
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.directions.iter().map(borrow).flat_map(flatten)
    }

    /// A copy that later updates do not reach and that needs no gradients.
    pub fn snapshot(&self) -> Result<Self> {
        let copy = |tensor: &Tensor| tensor.detach().force_contiguous();
        Ok(Self {
            shape: self.shape,
            directions: try_map(&self.directions, |weights| map(weights, copy))?,
        })
    }
}

pub(crate) fn flatten<T>(weights: Weights<T>) -> impl Iterator<Item = T> {
    let matrices = [weights.weight_ih, weights.weight_hh].into_iter();
    matrices.chain(weights.biases.into_iter().flatten())
}

pub(crate) fn unflatten(all: &[Tensor]) -> Weights<Tensor> {
    Weights {
        weight_ih: all[0].clone(),
        weight_hh: all[1].clone(),
        biases: all[2..].first_chunk().cloned(),
    }
}

pub(crate) fn borrow<T>(weights: &Weights<T>) -> Weights<&T> {
    Weights {
        weight_ih: &weights.weight_ih,
        weight_hh: &weights.weight_hh,
        biases: weights.biases.as_ref().map(<[T; 2]>::each_ref),
    }
}

pub(crate) fn map<'a, T, U>(
    weights: &'a Weights<T>,
    change: impl Fn(&'a T) -> Result<U>,
) -> Result<Weights<U>> {
    let biases = match &weights.biases {
        Some([bias_ih, bias_hh]) => Some([change(bias_ih)?, change(bias_hh)?]),
        None => None,
    };
    Ok(Weights {
        weight_ih: change(&weights.weight_ih)?,
        weight_hh: change(&weights.weight_hh)?,
        biases,
    })
}
