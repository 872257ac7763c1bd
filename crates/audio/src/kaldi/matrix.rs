//! Kaldi's matrices: plain, compressed and as text.

use std::io::{BufRead, Result, Write};

use super::objects::{array, bytes, count, invalid, is_binary, sized_count, word};
use crate::Features;

/// Reads the matrix that follows an id.
pub(super) fn read_matrix(input: &mut impl BufRead) -> Result<Features> {
    let (values, width) = match is_binary(input)? {
        false => text(input)?,
        true => match word(input)?.unwrap_or_default().as_str() {
            "FM" => plain(input, f32::from_le_bytes)?,
            "DM" => plain(input, |bytes| f64::from_le_bytes(bytes) as f32)?,
            kind @ ("CM" | "CM2" | "CM3") => compressed(input, kind)?,
            other => return Err(invalid(format!("expected a matrix, and found {other:?}"))),
        },
    };
    if let Some(index) = values.iter().position(|value| !value.is_finite()) {
        let (frame, value) = (index / width, values[index]);
        return Err(invalid(format!("frame {frame} has the value {value}")));
    }
    if values.is_empty() {
        return Err(invalid("the matrix is empty"));
    }
    Features::new(values, width).map_err(invalid)
}

fn numbers<const SIZE: usize>(
    input: &mut impl BufRead,
    count: u64,
    number: impl Fn([u8; SIZE]) -> f32,
) -> Result<Vec<f32>> {
    let bytes = bytes(input, count.saturating_mul(SIZE as u64))?;
    Ok(bytes.as_chunks().0.iter().copied().map(number).collect())
}

fn plain<const SIZE: usize>(
    input: &mut impl BufRead,
    number: impl Fn([u8; SIZE]) -> f32,
) -> Result<(Vec<f32>, usize)> {
    let (rows, columns) = (sized_count(array(input)?)?, sized_count(array(input)?)?);
    let values = numbers(input, u64::from(rows) * u64::from(columns), number)?;
    Ok((values, columns as usize))
}

/// All three kinds spread integers over one range. `CM` stores four quantiles of each column in
/// that way, and then each column as bytes that lie between them.
fn compressed(input: &mut impl BufRead, kind: &str) -> Result<(Vec<f32>, usize)> {
    let least = f32::from_le_bytes(array(input)?);
    let range = f32::from_le_bytes(array(input)?);
    let rows = count(array(input)?)? as usize;
    let columns = count(array(input)?)? as usize;
    let total = rows as u64 * columns as u64;
    let wide = |bytes| least + range * f32::from(u16::from_le_bytes(bytes)) / 65_535.0;
    let narrow = |[byte]: [u8; 1]| least + range * f32::from(byte) / 255.0;
    let values = match kind {
        "CM2" => numbers(input, total, wide)?,
        "CM3" => numbers(input, total, narrow)?,
        _ => {
            let quantiles = numbers(input, 4 * columns as u64, wide)?;
            let codes = bytes(input, total)?;
            let value = |index: usize| {
                let (row, column) = (index / columns, index % columns);
                let code = codes[column * rows + row];
                let (quantile, first, steps) = match code {
                    0..=64 => (0, 0, 64.0),
                    65..=192 => (1, 64, 128.0),
                    _ => (2, 192, 63.0),
                };
                let low = quantiles[4 * column + quantile];
                let high = quantiles[4 * column + quantile + 1];
                low + (high - low) * f32::from(code - first) / steps
            };
            (0..codes.len()).map(value).collect()
        }
    };
    Ok((values, columns))
}

/// `[`, a line for each row, and `]`.
fn text(input: &mut impl BufRead) -> Result<(Vec<f32>, usize)> {
    if word(input).ok().flatten().as_deref() != Some("[") {
        return Err(invalid("no matrix begins there"));
    }
    let mut body = Vec::new();
    input.read_until(b']', &mut body)?;
    let body = body.strip_suffix(b"]");
    let body = String::from_utf8_lossy(body.ok_or_else(|| invalid("the archive is cut short"))?);
    let (mut values, mut width) = (Vec::new(), None);
    for line in body.lines().filter(|line| !line.trim().is_empty()) {
        let before = values.len();
        for number in line.split_whitespace() {
            let fault = |_| invalid(format!("{number:?} is not a number"));
            values.push(number.parse().map_err(fault)?);
        }
        if *width.get_or_insert(values.len()) != values.len() - before {
            return Err(invalid("the rows of the matrix differ in length"));
        }
    }
    Ok((values, width.unwrap_or(0)))
}

/// Begins a binary matrix in an archive. `key` has no white space, and `rows × columns` values
/// must follow.
pub fn write_matrix_header(
    output: &mut dyn Write,
    key: &str,
    rows: usize,
    columns: usize,
) -> Result<()> {
    write!(output, "{key} \0BFM ")?;
    // Kaldi refuses a matrix that has columns and no rows.
    for size in [rows, if rows == 0 { 0 } else { columns }] {
        output.write_all(&[4])?;
        output.write_all(&i32::try_from(size).map_err(invalid)?.to_le_bytes())?;
    }
    Ok(())
}

/// Writes some of the values of a matrix, row by row.
pub fn write_matrix_values(output: &mut dyn Write, values: &[f32]) -> Result<()> {
    let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    output.write_all(&bytes)
}
