//! A table of vectors, looked up by id.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};

use crate::fused::{invalid, try_map};
use crate::gather::{Gather, integers};

/// Maps integer ids of any shape to their rows of `weight`, which is `[count, features]`.
#[derive(Clone, Debug)]
pub struct Embedding {
    weight: Tensor,
    sparse: bool,
}

impl Embedding {
    /// A table that starts from the standard normal distribution, as PyTorch's does.
    pub fn new(count: usize, features: usize, builder: VarBuilder) -> Result<Self> {
        let (mean, stdev) = (0.0, 1.0);
        let init = Init::Randn { mean, stdev };
        Self::from_weight(builder.get_with_hints((count, features), "weight", init)?)
    }

    /// A given table. It is frozen unless `weight` is a variable.
    pub fn from_weight(weight: Tensor) -> Result<Self> {
        weight.dims2()?;
        let sparse = false;
        Ok(Self { weight, sparse })
    }

    /// Makes the table's gradient a [`Gradient::Rows`](crate::Gradient::Rows), so that a step
    /// costs in proportion to the rows that it uses. Our optimisers then leave the other rows and
    /// their moments alone.
    #[must_use]
    pub fn sparse(mut self) -> Self {
        self.sparse = true;
        self
    }

    /// `[count, features]`
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }
}

impl Module for Embedding {
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let count = self.weight.dim(0)?;
        let check = |id: i64| {
            let known = u32::try_from(id).ok().filter(|&id| (id as usize) < count);
            known.ok_or_else(|| invalid(format!("id {id} is outside an embedding of {count} rows")))
        };
        let mut gather = Gather::rows(try_map(integers("an embedding's ids", ids)?, check)?);
        (gather.leading, gather.sparse) = (ids.dims().to_vec(), self.sparse);
        gather.apply(&self.weight)
    }
}
