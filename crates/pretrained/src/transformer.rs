//! The weights and the layers that all encoders share.

use std::fmt;
use std::sync::Arc;

use refrain_kernels::{Engine, LayerNorm, Linear, attention, gelu};
use refrain_store::{Array, Frozen, read_weights};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, Result};
use crate::hub;

/// The vectors of some tokens or frames, one after the other.
type Rows = Vec<f32>;

/// What a family of encoders calls its parts.
pub(crate) struct Family {
    /// The values of `model_type` in `config.json`, and a model to suggest.
    pub types: &'static [&'static str],
    pub example: &'static str,
    /// The keys there of the number of heads and of the activation.
    pub keys: [&'static str; 2],
    /// A weight whose name shows what those of the encoder begin with.
    pub first: &'static str,
    /// What comes before a layer's number.
    pub layers: &'static str,
    /// Within a layer: the query, key, value and output, the two dense layers, and the two norms.
    pub parts: [&'static str; 8],
    /// Whether a norm comes before its block, or else after the sum.
    pub norms_first: bool,
}

/// An encoder's weights, and what they do not show.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transformer {
    /// Its name on the hub, or its folder.
    pub name: String,
    /// A digest of its weights.
    pub digest: String,
    pub(crate) heads: usize,
    pub(crate) epsilon: f64,
    /// A model file holds these among its weights, and not in its description.
    #[serde(skip)]
    pub weights: Frozen,
}

impl fmt::Debug for Transformer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.digest, self.heads, self.epsilon)
    }
}

impl Transformer {
    /// Also returns its `config.json`.
    pub(crate) fn fetch(name: &str, family: &Family) -> Result<(Self, serde_json::Value)> {
        let fault = |cause: String| Error::of(name, cause);
        let config = hub::json(&hub::needed(name, "config.json")?)?;
        let (kind, [heads, activation]) =
            (&config["model_type"], family.keys.map(|key| &config[key]));
        if !family.types.iter().any(|known| kind == known) {
            let (known, example) = (family.types.join(" or "), family.example);
            return Err(fault(format!(
                "its architecture is {kind}, which is not supported here; give one of the type {known}, such as {example}"
            )));
        }
        if !(activation.is_null() || activation == "gelu") {
            let cause = format!("its activation is {activation}, and only gelu is supported");
            return Err(fault(cause));
        }
        let heads = heads.as_u64();
        let heads = heads.ok_or_else(|| fault(format!("config.json has no {}", family.keys[0])))?;
        let path = match hub::file(name, "model.safetensors")? {
            None => hub::file(name, "pytorch_model.bin")?,
            found => found,
        };
        let path = path.map_or_else(|| hub::needed(name, "model.safetensors"), Ok)?;
        let all = read_weights(&path).map_err(|cause| fault(cause.to_string()))?;
        let prefix = all.keys().find_map(|own| own.strip_suffix(family.first));
        let prefix = prefix.ok_or_else(|| fault(format!("it has no weight {}", family.first)))?;
        let (prefix, mut digest) = (prefix.to_owned(), Xxh3::new());
        let own = |(name, array): (String, Array)| {
            // The first BERTs have TensorFlow's names.
            let name = name.strip_prefix(&prefix)?.replace(".gamma", ".weight");
            let name = name.replace(".beta", ".bias");
            digest.update(bytemuck::cast_slice(&array.values));
            Some((format!("{}{name}", Frozen::PREFIX), array))
        };
        let weights = Frozen(Arc::new(all.into_iter().filter_map(own).collect()));
        let own = Self {
            name: name.into(),
            digest: format!("{:016x}", digest.digest()),
            heads: heads as usize,
            epsilon: config["layer_norm_eps"].as_f64().unwrap_or(1e-5),
            weights,
        };
        Ok((own, config))
    }

    /// Fails unless `trial`, which runs the encoder, gives numbers.
    pub(crate) fn check(&self, trial: Result<Vec<f32>>) -> Result<()> {
        let cause = match trial {
            Ok(values) if values.iter().all(|value| value.is_finite()) => return Ok(()),
            Ok(_) => "its weights are not all finite".into(),
            Err(Error(cause)) => cause,
        };
        Err(Error::of(&self.name, cause))
    }

    pub(crate) fn array(&self, name: &str) -> Result<&Array> {
        let found = self.weights.0.get(&format!("{}{name}", Frozen::PREFIX));
        found.ok_or_else(|| Error(format!("it has no weight {name}")))
    }

    /// A weight's size along an axis, or 0.
    pub(crate) fn size(&self, name: &str, axis: usize) -> usize {
        let shape = self.array(name).map(|array| array.shape.get(axis));
        shape.ok().flatten().copied().unwrap_or(0)
    }

    /// The beginning of the names in each layer.
    pub(crate) fn layers(&self, family: &Family) -> impl Iterator<Item = String> {
        let all = (0..).map(|layer| format!("{}.{layer}", family.layers));
        all.take_while(|layer| self.size(&format!("{layer}.{}.weight", family.parts[0]), 0) > 0)
    }

    /// A convolution is such a layer too, on the taps of each channel side by side.
    pub(crate) fn linear(&self, layer: &str, rows: &[f32]) -> Result<Vec<f32>> {
        let name = format!("{layer}.weight");
        let (weight, outputs) = (&self.array(&name)?.values, self.size(&name, 0));
        let bias = self.array(&format!("{layer}.bias")).ok();
        let bias = bias.map(|own| &own.values[..]);
        let layer = Linear::new(weight, bias, weight.len() / outputs.max(1), outputs)?;
        Ok(layer.forward(&Engine::current()?, rows)?)
    }

    /// The same with GELU after it.
    pub(crate) fn activated(&self, layer: &str, rows: &[f32]) -> Result<Vec<f32>> {
        let mut rows = self.linear(layer, rows)?;
        gelu(&Engine::current()?, &mut rows);
        Ok(rows)
    }

    pub(crate) fn norm(&self, layer: &str, rows: &[f32]) -> Result<Vec<f32>> {
        let [weight, bias] = ["weight", "bias"].map(|part| self.array(&format!("{layer}.{part}")));
        let layer = LayerNorm::new(&weight?.values, &bias?.values, self.epsilon as f32)?;
        Ok(layer.forward(&Engine::current()?, rows)?)
    }

    /// Runs all layers on the `rows` of sequences of these `lengths`, one after the other.
    pub(crate) fn run(&self, family: &Family, mut rows: Rows, lengths: &[usize]) -> Result<Rows> {
        for layer in self.layers(family) {
            let [query, key, value, output, wide, narrow, first, second] =
                family.parts.map(|part| format!("{layer}.{part}"));
            let attend = |rows: &[f32]| {
                let [query, key, value] = [&query, &key, &value].map(|own| self.linear(own, rows));
                let parts = [&query?[..], &key?, &value?];
                let mixed = attention(&Engine::current()?, parts, self.heads, lengths)?;
                self.linear(&output, &mixed)
            };
            let dense = |rows: &[f32]| self.linear(&narrow, &self.activated(&wide, rows)?);
            for (block, norm) in [(&attend as &dyn Fn(&[f32]) -> _, first), (&dense, second)] {
                let change: Vec<f32> = match family.norms_first {
                    true => block(&self.norm(&norm, &rows)?)?,
                    false => block(&rows)?,
                };
                add(&mut rows, &change);
                if !family.norms_first {
                    rows = self.norm(&norm, &rows)?;
                }
            }
        }
        Ok(rows)
    }
}

pub(crate) fn add(rows: &mut [f32], other: &[f32]) {
    rows.iter_mut()
        .zip(other)
        .for_each(|(own, other)| *own += other);
}
