//! Carried tensors across ranks.
//!
//! Every rank keeps those of the whole batch, as one process would. So a place in the batch may
//! go to another rank at each step, and a checkpoint serves any number of ranks.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Tensor};
use refrain_tensor::Parameters;
use refrain_tensor::fused::read;

use super::Ranks;
use crate::Error;
use crate::run::Tensors;

/// The dimension that counts a batch's examples.
const EXAMPLES: usize = 1;

fn indices(
    places: impl IntoIterator<Item = usize>,
    device: &Device,
) -> candle_core::Result<Tensor> {
    Tensor::from_iter(places.into_iter().map(|place| place as u32), device)
}

impl Ranks {
    /// Runs `body` with the carried tensors of this rank's places among `slices`, unless it has
    /// none, and takes in what every rank has left.
    pub(crate) fn with_carried(
        self,
        carried: &mut Tensors,
        slices: &[Vec<usize>],
        parameters: &Parameters,
        body: impl FnOnce(&mut Tensors) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.count == 1 {
            return body(carried);
        }
        let (places, mut left) = (&slices[self.rank], BTreeMap::new());
        if let Some(&last) = places.last() {
            let mut own = Tensors::new();
            for (name, all) in &*carried {
                let missing = (last + 1).saturating_sub(all.dim(EXAMPLES)?);
                let picked = all
                    .pad_with_zeros(EXAMPLES, 0, missing)?
                    .contiguous()?
                    .index_select(&indices(places.iter().copied(), all.device())?, EXAMPLES)?;
                own.insert(name.clone(), picked);
            }
            body(&mut own)?;
            for (name, tensor) in own {
                if tensor.dims().get(EXAMPLES) != Some(&places.len()) {
                    return Err(Error::Contract(format!(
                        "on several ranks, the second dimension of a carried tensor must count the examples, but {name} has shape {:?} for {}",
                        tensor.dims(),
                        places.len()
                    )));
                }
                left.insert(
                    name,
                    (
                        tensor.dims().to_vec(),
                        read(&tensor.to_dtype(DType::F32)?)?.to_vec(),
                    ),
                );
            }
        }

        let mut pieces = BTreeMap::<String, Vec<(&[usize], Tensor)>>::new();
        for (places, left) in slices.iter().zip(self.gather(left)?) {
            for (name, (dims, values)) in left {
                pieces
                    .entry(name)
                    .or_default()
                    .push((places, Tensor::from_vec(values, dims, &Device::Cpu)?));
            }
        }
        for (name, pieces) in pieces {
            let mut dims = pieces[0].1.dims().to_vec();
            dims[EXAMPLES] = slices.iter().map(Vec::len).sum();
            let mut all = Tensor::zeros(dims, DType::F32, &Device::Cpu)?;
            for (places, piece) in pieces {
                all = all.index_add(
                    &indices(places.iter().copied(), &Device::Cpu)?,
                    &piece,
                    EXAMPLES,
                )?;
            }
            if let Some(like) = parameters.vars().first() {
                all = all.to_dtype(like.dtype())?.to_device(like.device())?;
            }
            carried.insert(name, all);
        }
        Ok(())
    }
}
