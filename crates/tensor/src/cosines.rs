//! Steps that look at the other sequence of their pair.

use candle_core::{Device, Result, Tensor};
use refrain_kernels::{LEAST_NORM, best_cosines};

use crate::Packed;
use crate::fused::{self, invalid, read, try_map};

impl Packed {
    /// For each step, its highest cosine with a step of its partner, as rows of one value.
    /// Sequences `2k` and `2k + 1` are partners, and an empty one gives zeros. It passes no gradient.
    #[doc(hidden)]
    pub fn best_cosine_in_partner(&self) -> Result<Self> {
        let (_span, (rows, width)) = (fused::span("cosines", &[self.rows()]), self.rows().dims2()?);
        if !fused::applies([self.rows()]) {
            let detached = self.apply(&|rows: &Tensor| Ok(rows.detach()))?;
            return plain(&detached.to_sequences()?);
        }
        let (engine, packing) = (fused::engine()?, self.packing());
        let cosines =
            best_cosines(&engine, packing, &read(self.rows())?, width).map_err(invalid)?;
        let cosines = Tensor::from_vec(cosines, (rows, 1), &Device::Cpu)?;
        Self::new(cosines, packing.clone())
    }
}

fn plain(sequences: &[Tensor]) -> Result<Packed> {
    let unit = |steps: &Tensor| {
        let norms = steps.sqr()?.sum_keepdim(1)?.sqrt()?;
        steps.broadcast_div(&norms.maximum(f64::from(LEAST_NORM))?)
    };
    let count = sequences.len();
    let one = |(index, own): (usize, &Tensor)| match sequences.get(index ^ 1) {
        None => Err(invalid(format!("{count} sequences do not make pairs"))),
        Some(other) if own.dim(0)? > 0 && other.dim(0)? > 0 => {
            unit(own)?.matmul(&unit(other)?.t()?)?.max_keepdim(1)
        }
        Some(_) => Tensor::zeros((own.dim(0)?, 1), own.dtype(), own.device()),
    };
    Packed::from_sequences(&try_map(sequences.iter().enumerate(), one)?)
}
