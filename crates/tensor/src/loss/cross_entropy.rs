//! Cross-entropy, on logits or fused with the linear layer that makes them.

use candle_core::{Module, Result, Tensor};
use refrain_kernels::{Labels, cross_entropy, linear_cross_entropy};

use super::summed::Loss;
use crate::fused::{self, invalid, read};
use crate::gather::integers;
use crate::packed::check_aligned;
use crate::{Linear, Rows};

/// Softmax and negative log-likelihood, as in PyTorch. It takes logits, never probabilities.
///
/// Classes lie along the last dimension, and the integer labels have the shape of the others.
/// The loss's weight is the summed class weight of the labels that are not ignored.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    class_weights: Option<Vec<f32>>,
    ignored: i64,
}

impl Default for CrossEntropy {
    /// Equal weights, and PyTorch's ignored label of -100.
    fn default() -> Self {
        Self {
            class_weights: None,
            ignored: -100,
        }
    }
}

impl CrossEntropy {
    /// Gives each class a weight.
    #[must_use]
    pub fn class_weights(mut self, weights: Vec<f32>) -> Self {
        self.class_weights = Some(weights);
        self
    }

    /// Leaves out the rows with this label.
    #[must_use]
    pub fn ignore(mut self, label: i64) -> Self {
        self.ignored = label;
        self
    }

    /// The loss of `logits`.
    pub fn of_logits(&self, logits: &impl Rows, labels: &impl Rows) -> Result<Loss> {
        let classes = logits.tensor().dims().last().copied().unwrap_or(0);
        let (labels, logits) = (self.labels(logits, labels, classes)?, logits.tensor());
        let _span = fused::span("cross-entropy", &[logits]);
        if !fused::applies([logits]) {
            return plain(logits, &labels, |rows| Ok(rows.clone()));
        }
        let (engine, tracked) = (fused::engine()?, logits.track_op());
        let result = cross_entropy(&engine, &read(logits)?, &labels, tracked).map_err(invalid)?;
        let totals = (result.sum, result.weight);
        Loss::fused("cross-entropy", &[logits], totals, result.gradient)
    }

    /// The loss of the logits that `head` makes of `input`. They are computed a tile at a time
    /// and never held together, which with thousands of classes saves most time and memory.
    pub fn of_linear(&self, head: &Linear, input: &impl Rows, labels: &impl Rows) -> Result<Loss> {
        let (classes, features) = head.weight().dims2()?;
        fused::map_features("the linear layer", input.tensor(), features, classes)?;
        let (labels, input) = (self.labels(input, labels, classes)?, input.tensor());
        let operands = head.operands(input);
        let _span = fused::span("linear-cross-entropy", &operands);
        if !fused::applies(operands.iter().copied()) {
            return plain(input, &labels, |rows| head.forward(rows));
        }
        let (engine, values) = (fused::engine_for(&operands)?, read(input)?);
        let tracked = operands.iter().any(|operand| operand.track_op());
        let result = head.with_kernel(|kernel| {
            linear_cross_entropy(&engine, kernel, &values, &labels, tracked)
        })?;
        let totals = (result.sum, result.weight);
        let gradients = result.gradient.map(|all| [all.input, all.weight, all.bias]);
        let gradients = gradients.into_iter().flatten();
        Loss::fused("linear-cross-entropy", &operands, totals, gradients)
    }

    fn labels(&self, rows: &impl Rows, labels: &impl Rows, classes: usize) -> Result<Labels> {
        check_aligned(rows, labels)?;
        let (dims, labels) = (rows.tensor().dims(), labels.tensor());
        if dims.split_last().map(|(_, leading)| leading) != Some(labels.dims()) {
            return Err(invalid(format!(
                "rows of shape {dims:?} need one label each, but the labels have shape {:?}",
                labels.dims()
            )));
        }
        let (labels, weights) = (integers("labels", labels)?, self.class_weights.as_deref());
        Labels::new(&labels, classes, Some(self.ignored), weights).map_err(invalid)
    }
}

fn plain(
    input: &Tensor,
    labels: &Labels,
    to_logits: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<Loss> {
    let all = labels.rows().iter().enumerate();
    let scored = all.filter_map(|(row, label)| Some((row as u32, (*label)?)));
    let (rows, (classes, weights)): (Vec<u32>, (Vec<u32>, Vec<f32>)) = scored.unzip();
    if rows.is_empty() {
        return Loss::nothing(input);
    }
    let device = input.device();
    let all = input.reshape((labels.rows().len(), ()))?.contiguous()?;
    let rows = all.index_select(&Tensor::new(rows, device)?, 0)?;
    let log_probabilities = candle_nn::ops::log_softmax(&to_logits(&rows)?, 1)?;
    let classes = Tensor::new(classes, device)?.unsqueeze(1)?;
    let picked = log_probabilities.gather(&classes, 1)?.squeeze(1)?;
    let weights = Tensor::new(weights, device)?.to_dtype(input.dtype())?;
    Loss::new((picked * weights)?.sum_all()?.neg()?, labels.weight())
}
