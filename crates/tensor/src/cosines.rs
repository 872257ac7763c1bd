//! Steps that look at the other sequence of their pair.

use candle_core::{Device, Result, Tensor};
use refrain_kernels::{LEAST_NORM, best_cosines};

use crate::Packed;
use crate::fused::{self, invalid, read};

impl Packed {
    /// For each step, its highest cosine with a step of its partner, as rows of one value.
    /// Sequences `2k` and `2k + 1` are partners, and an empty one gives zeros. It passes no gradient.
    #[doc(hidden)]
    pub fn best_cosine_in_partner(&self) -> Result<Self> {
        let (_span, (rows, width)) = (fused::span("cosines", &[self.rows()]), self.rows().dims2()?);
        if !fused::applies([self.rows()]) {
            return plain(
                &self
                    .apply(&|rows: &Tensor| Ok(rows.detach()))?
                    .to_sequences()?,
            );
        }
        let cosines = best_cosines(
            &fused::engine()?,
            self.packing(),
            &read(self.rows())?,
            width,
        )
        .map_err(invalid)?;
        Self::new(
            Tensor::from_vec(cosines, (rows, 1), &Device::Cpu)?,
            self.packing().clone(),
        )
    }
}

fn plain(sequences: &[Tensor]) -> Result<Packed> {
    let unit = |steps: &Tensor| {
        steps.broadcast_div(
            &steps
                .sqr()?
                .sum_keepdim(1)?
                .sqrt()?
                .maximum(f64::from(LEAST_NORM))?,
        )
    };
    let one = |(index, own): (usize, &Tensor)| match sequences.get(index ^ 1) {
        None => Err(invalid(format!(
            "{} sequences do not make pairs",
            sequences.len()
        ))),
        Some(other) if own.dim(0)? > 0 && other.dim(0)? > 0 => {
            unit(own)?.matmul(&unit(other)?.t()?)?.max_keepdim(1)
        }
        Some(_) => Tensor::zeros((own.dim(0)?, 1), own.dtype(), own.device()),
    };
    Packed::from_sequences(
        &sequences
            .iter()
            .enumerate()
            .map(one)
            .collect::<Result<Vec<_>>>()?,
    )
}
