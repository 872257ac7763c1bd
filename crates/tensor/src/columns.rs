//! Small operations on rows of features, whose versions in candle cost several passes each.

use candle_core::{Result, Tensor};

use crate::fused::{self, gradients_of, invalid, read, try_map};

/// `max(input, 0)`. As in PyTorch, and unlike in candle, the gradient at zero is zero.
pub fn relu(input: &Tensor) -> Result<Tensor> {
    let _span = fused::span("relu", &[input]);
    if !fused::applies([input]) {
        return input.le(0f64)?.where_cond(&input.zeros_like()?, input);
    }
    let gated = |input: &[f32], values: &[f32]| -> Vec<f32> {
        let gate = |(&input, &value): (&f32, &f32)| if input <= 0.0 { 0.0 } else { value };
        input.iter().zip(values).map(gate).collect()
    };
    let (values, saved) = (read(input)?, input.clone());
    let output = (gated(&values, &values), input.shape().clone());
    fused::record_one("relu", &[input], output, move |d_output| {
        gradients_of([&saved], [gated(&read(&saved)?, &read(d_output)?)])
    })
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
    let widths: Vec<usize> = try_map(parts, width)?;
    if !fused::applies(parts.iter().copied()) {
        let reshaped = |(part, width): (&&Tensor, usize)| part.reshape((rows, width));
        return Tensor::cat(&try_map(parts.iter().zip(widths), reshaped)?, 1);
    }
    let total = widths.iter().sum::<usize>();
    let values = try_map(parts.iter().copied(), read)?;
    let mut output = Vec::with_capacity(rows * total);
    for row in 0..rows {
        for (values, &width) in values.iter().zip(&widths) {
            output.extend_from_slice(&values[row * width..][..width]);
        }
    }
    let saved: Vec<Tensor> = parts.iter().copied().cloned().collect();
    let backward = move |d_output: &Tensor| {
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
    };
    fused::record_one("join", parts, (output, (rows, total).into()), backward)
}

/// `|a − b|` and `a × b` side by side: how two `[rows, features]` differ, whichever comes first.
pub fn contrast(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let _span = fused::span("contrast", &[a, b]);
    let (rows, width) = a.dims2()?;
    if a.dims() != b.dims() || width == 0 {
        let (a, b) = (a.dims(), b.dims());
        return Err(invalid(format!("cannot contrast shapes {a:?} and {b:?}")));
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
    let backward = move |d_output: &Tensor| {
        let (a, b, d_output) = (read(&saved[0])?, read(&saved[1])?, read(d_output)?);
        let gradient = |own: &[f32], other: &[f32]| {
            let mut d_own = Vec::with_capacity(rows * width);
            let pairs = own.chunks(width).zip(other.chunks(width));
            for ((own, other), d_row) in pairs.zip(d_output.chunks(2 * width)) {
                let terms = own.iter().zip(other).zip(d_row.iter().zip(&d_row[width..]));
                d_own.extend(terms.map(|((own, other), (d_gap, d_product))| {
                    (f32::from(own > other) - f32::from(own < other)) * d_gap + other * d_product
                }));
            }
            d_own
        };
        gradients_of(&saved, [gradient(&a, &b), gradient(&b, &a)])
    };
    let output = (output, (rows, 2 * width).into());
    fused::record_one("contrast", &[a, b], output, backward)
}
