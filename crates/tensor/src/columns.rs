//! Small operations on rows of features, whose versions in candle cost several passes each.

use candle_core::{Result, Shape, Tensor};

use crate::fused::{self, gradients_of, invalid, read};

/// `max(input, 0)`. As in PyTorch, and unlike in candle, the gradient at zero is zero.
pub fn relu(input: &Tensor) -> Result<Tensor> {
    let _span = fused::span("relu", &[input]);
    if !fused::applies([input]) {
        return input.le(0f64)?.where_cond(&input.zeros_like()?, input);
    }
    let gated = |input: &[f32], values: &[f32]| -> Vec<f32> {
        input
            .iter()
            .zip(values)
            .map(|(&input, &value)| if input <= 0.0 { 0.0 } else { value })
            .collect()
    };
    let (values, saved) = (read(input)?, input.clone());
    fused::record_one(
        "relu",
        &[input],
        (gated(&values, &values), input.shape().clone()),
        move |d_output| gradients_of([&saved], [gated(&read(&saved)?, &read(d_output)?)]),
    )
}

/// `parts` side by side, as `[rows, features]`. The values of each, in order, are cut into `rows`
/// equal rows, whatever its shape.
pub fn join(rows: usize, parts: &[&Tensor]) -> Result<Tensor> {
    let _span = fused::span("join", parts);
    let width = |part: &&Tensor| match rows {
        0 if part.elem_count() == 0 => Ok(part.dims().iter().skip(1).product()),
        1.. if part.elem_count().is_multiple_of(rows) => Ok(part.elem_count() / rows),
        _ => Err(invalid(format!(
            "a tensor of shape {:?} does not make {rows} rows",
            part.dims()
        ))),
    };
    let widths = parts.iter().map(width).collect::<Result<Vec<usize>>>()?;
    if !fused::applies(parts.iter().copied()) {
        let parts = parts
            .iter()
            .zip(widths)
            .map(|(part, width)| part.reshape((rows, width)));
        return Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 1);
    }
    let total = widths.iter().sum::<usize>();
    let values = parts
        .iter()
        .map(|part| read(part))
        .collect::<Result<Vec<_>>>()?;
    let mut output = Vec::with_capacity(rows * total);
    for row in 0..rows {
        values
            .iter()
            .zip(&widths)
            .for_each(|(values, &width)| output.extend_from_slice(&values[row * width..][..width]));
    }
    let saved: Vec<Tensor> = parts.iter().copied().cloned().collect();
    fused::record_one(
        "join",
        parts,
        (output, Shape::from((rows, total))),
        move |d_output| {
            let (d_output, mut end) = (read(d_output)?, 0);
            let d_parts = saved.iter().zip(&widths).map(|(part, &width)| {
                end += width;
                part.track_op().then(|| {
                    let mut d_part = Vec::with_capacity(rows * width);
                    (0..rows).for_each(|row| {
                        d_part.extend_from_slice(&d_output[row * total + end - width..][..width])
                    });
                    d_part
                })
            });
            gradients_of(&saved, d_parts)
        },
    )
}

/// `|a − b|` and `a × b` side by side: how two `[rows, features]` differ, whichever comes first.
pub fn contrast(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let _span = fused::span("contrast", &[a, b]);
    let (rows, width) = a.dims2()?;
    if a.dims() != b.dims() || width == 0 {
        return Err(invalid(format!(
            "cannot contrast shapes {:?} and {:?}",
            a.dims(),
            b.dims()
        )));
    }
    if !fused::applies([a, b]) {
        return Tensor::cat(&[(relu(&(a - b)?)? + relu(&(b - a)?)?)?, (a * b)?], 1);
    }
    let mut output = Vec::with_capacity(2 * rows * width);
    for (a, b) in read(a)?.chunks(width).zip(read(b)?.chunks(width)) {
        output.extend(a.iter().zip(b).map(|(a, b)| (a - b).abs()));
        output.extend(a.iter().zip(b).map(|(a, b)| a * b));
    }
    let saved = [a.clone(), b.clone()];
    fused::record_one(
        "contrast",
        &[a, b],
        (output, (rows, 2 * width).into()),
        move |d_output| {
            let (values, d_output) = ([read(&saved[0])?, read(&saved[1])?], read(d_output)?);
            let gradient = |own: &[f32], other: &[f32]| {
                let mut d_own = Vec::with_capacity(rows * width);
                for ((own, other), d_row) in own
                    .chunks(width)
                    .zip(other.chunks(width))
                    .zip(d_output.chunks(2 * width))
                {
                    let terms = own.iter().zip(other).zip(d_row.iter().zip(&d_row[width..]));
                    d_own.extend(terms.map(|((own, other), (d_gap, d_product))| {
                        (f32::from(own > other) - f32::from(own < other)) * d_gap
                            + other * d_product
                    }));
                }
                d_own
            };
            gradients_of(
                &saved,
                [
                    gradient(&values[0], &values[1]),
                    gradient(&values[1], &values[0]),
                ],
            )
        },
    )
}
