//! Picking rows of several arrays, and adding their gradients back.

use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Error, Result, check_shape};
use crate::output::Output;
use crate::ranges::ranges;
use crate::simd::{dispatch, slice};

/// Rows of `width` values, numbered on through several arrays.
#[derive(Clone, Copy, Debug)]
pub struct Picking<'a> {
    /// The row that each row of the result copies, or [`FILLER`](Self::FILLER).
    pub indices: &'a [u32],
    /// The values in a row.
    pub width: usize,
}

impl Picking<'_> {
    /// The index of a row that is all filler.
    pub const FILLER: u32 = u32::MAX;

    /// `[indices, width]`
    pub fn forward(&self, engine: &Engine, sources: &[&[f32]], filler: f32) -> Result<Vec<f32>> {
        let (width, filler) = (self.width, vec![filler; self.width]);
        let row = |index: u32| {
            let mut start = index as usize * width;
            for source in sources {
                match start.checked_sub(source.len()) {
                    Some(rest) => start = rest,
                    None => return source.get(start..start + width),
                }
            }
            (index == Self::FILLER || width == 0).then_some(&filler[..])
        };
        let rows = self.indices.iter().map(|&index| {
            row(index)
                .ok_or_else(|| Error::Invalid(format!("there is no row {index} of {width} values")))
        });
        let rows = rows.collect::<Result<Vec<&[f32]>>>()?;
        let share = engine.share(rows.len(), width * MEMORY_COST);
        let fill = |output: Output| {
            engine.map_shares(ranges(rows.len(), share), |range| {
                dispatch!(engine.isa(), simd => for index in range {
                    // SAFETY: only this thread has this row.
                    unsafe { output.write(simd, index * width, rows[index]) }
                });
            })
        };
        // SAFETY: the shares cover all rows, and each has `width` values.
        Ok(unsafe { Output::fresh(rows.len() * width, fill).0 })
    }

    /// The gradient of the source that holds `rows`. Each row's terms are added in the order of
    /// the indices, whatever the threads.
    pub fn backward(
        &self,
        engine: &Engine,
        rows: std::ops::Range<usize>,
        d_output: &[f32],
    ) -> Result<Vec<f32>> {
        let width = self.width;
        check_shape("output gradient", d_output, &[self.indices.len(), width])?;
        let mut d_source = vec![0.0; rows.len() * width];
        let share = engine.share(rows.len(), width * MEMORY_COST);
        engine.map_shares(rows.step_by(share).zip(d_source.chunks_mut((share * width).max(1))), |(first, sums)| {
            let own = first..first + sums.len() / width;
            dispatch!(engine.isa(), simd => for (&index, d_row) in self.indices.iter().zip(d_output.chunks_exact(width)) {
                if own.contains(&(index as usize)) {
                    slice::add(simd, &mut sums[(index as usize - first) * width..][..width], d_row);
                }
            });
        });
        Ok(d_source)
    }
}
