//! The maximum of neighbouring positions.

use candle_core::{D, Result, Tensor};

use crate::fused::{self, gradients_of, invalid, read, try_map};

/// The maximum of each `width` positions of the last dimension, as PyTorch's `max_pool1d` with
/// `ceil_mode`: the last group may be short. Of equal values, the first gets the gradient.
pub fn max_pool(input: &Tensor, width: usize) -> Result<Tensor> {
    let _span = fused::span("max pool", &[input]);
    let (positions, mut shape) = (input.dim(D::Minus1)?, input.dims().to_vec());
    if width == 0 || positions == 0 || u32::try_from(input.elem_count()).is_err() {
        return Err(invalid(format!(
            "groups of {width} cannot be pooled in a tensor of shape {shape:?}"
        )));
    }
    let (last, groups) = (shape.len() - 1, positions.div_ceil(width));
    shape[last] = groups;
    if !fused::applies([input]) {
        let group = |first| {
            let count = width.min(positions - first);
            let values = input.narrow(last, first, count)?.contiguous()?;
            values.gather(&values.argmax_keepdim(last)?, last)
        };
        return Tensor::cat(&try_map((0..positions).step_by(width), group)?, last);
    }
    let (values, count) = (read(input)?, input.elem_count() / positions * groups);
    let (mut output, mut sources) = (Vec::with_capacity(count), Vec::with_capacity(count));
    for (start, row) in (0..).step_by(positions).zip(values.chunks_exact(positions)) {
        for (first, group) in (start..).step_by(width).zip(row.chunks(width)) {
            let (mut best, mut source) = (group[0], first);
            for (index, &value) in (first..).zip(group) {
                let is_higher = (value > best) | value.is_nan();
                source = std::hint::select_unpredictable(is_higher, index, source);
                best = f32::from_bits(std::hint::select_unpredictable(
                    is_higher,
                    value.to_bits(),
                    best.to_bits(),
                ));
            }
            output.push(best);
            sources.push(source as u32);
        }
    }
    let saved = input.clone();
    let backward = move |d_output: &Tensor| {
        let mut gradient = vec![0.0; saved.elem_count()];
        for (&source, &value) in sources.iter().zip(read(d_output)?.iter()) {
            gradient[source as usize] = value;
        }
        gradients_of([&saved], [gradient])
    };
    fused::record_one("max pool", &[input], (output, shape.into()), backward)
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Var};

    use super::*;

    #[test]
    fn both_paths_take_the_first_maximum_of_each_group() -> Result<()> {
        for dtype in [DType::F32, DType::F64] {
            let input = Var::from_tensor(
                &Tensor::new(&[[1f32, 3., 3., -2.], [0., -1., 5., 4.]], &Device::Cpu)?
                    .to_dtype(dtype)?,
            )?;
            let (output, values) = (max_pool(&input, 3)?, |tensor: &Tensor| {
                tensor.to_dtype(DType::F32)?.to_vec2::<f32>()
            });
            assert_eq!(values(&output)?, [[3., -2.], [5., 4.]]);
            let gradients = output.sqr()?.sum_all()?.backward()?;
            assert_eq!(
                values(gradients.get(&input).unwrap())?,
                [[0., 6., 0., -4.], [0., 0., 10., 8.]]
            );
        }
        Ok(())
    }
}
