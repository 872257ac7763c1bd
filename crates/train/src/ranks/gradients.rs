//! Adding up the ranks' gradients.

use candle_core::{DType, Tensor};
use refrain_tensor::fused::read;
use refrain_tensor::{Gradient, Gradients, Parameters};
use serde::{Deserialize, Serialize};

use super::{Ranks, link};
use crate::Error;

/// What a rank has for one parameter.
#[derive(Serialize, Deserialize)]
enum Part {
    Nothing,
    /// Its values follow in the flat buffer.
    Dense,
    Rows(Vec<u32>, Vec<f32>),
}

impl Ranks {
    /// The gradients of the whole batch. Each rank's are those of a sum, with its weight, so they
    /// count by their items.
    pub(crate) fn add_gradients(
        self,
        own: Gradients,
        parameters: &Parameters,
    ) -> Result<Gradients, Error> {
        let trainable = Vec::from_iter(
            parameters
                .trainable()
                .into_iter()
                .map(|(_, var)| var.into_inner()),
        );
        let part = |parameter| {
            Ok(match own.get(parameter) {
                None => Part::Nothing,
                Some(Gradient::Rows { rows, values }) => {
                    Part::Rows(rows.clone(), read(&values.to_dtype(DType::F32)?)?.to_vec())
                }
                Some(_) => Part::Dense,
            })
        };
        let parts: Vec<Part> = trainable.iter().map(part).collect::<Result<_, Error>>()?;
        let all = self.gather((own.sum(), own.weight(), parts))?;

        let dense = (0..).zip(&trainable).filter(|(index, _)| {
            all.iter()
                .any(|(_, _, parts)| matches!(parts.get(*index), Some(Part::Dense)))
        });
        let dense = Vec::from_iter(dense.map(|(_, parameter)| parameter));
        let mut flat =
            Vec::with_capacity(dense.iter().map(|parameter| parameter.elem_count()).sum());
        for parameter in &dense {
            match own.get(parameter) {
                Some(Gradient::Dense(values)) => {
                    flat.extend_from_slice(&read(&values.to_dtype(DType::F32)?)?)
                }
                _ => flat.resize(flat.len() + parameter.elem_count(), 0.0),
            }
        }
        link::sum(&mut flat)?;

        let like = |parameter: &Tensor, values: &[f32], dims: &[usize]| {
            Tensor::from_slice(values, dims, parameter.device())?.to_dtype(parameter.dtype())
        };
        let mut total = Gradients::new(
            all.iter().map(|rank| rank.0).sum(),
            all.iter().map(|rank| rank.1).sum(),
        );
        let mut rest = &flat[..];
        for parameter in dense {
            let values;
            (values, rest) = rest.split_at(parameter.elem_count());
            total.add_to(
                parameter,
                Gradient::Dense(like(parameter, values, parameter.dims())?),
            )?;
        }
        for (parameter, part) in all
            .into_iter()
            .flat_map(|(_, _, parts)| trainable.iter().zip(parts))
        {
            if let Part::Rows(rows, values) = part {
                let values = like(parameter, &values, &[rows.len(), parameter.dim(1)?])?;
                total.add_to(parameter, Gradient::Rows { rows, values })?;
            }
        }
        Ok(total)
    }
}
