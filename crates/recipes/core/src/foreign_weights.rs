//! Weights without a description.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use refrain_store::{Cause, ModelFile};
use refrain_tensor::Parameters;
use refrain_train::{Overrides, load_weights};
use serde::de::IgnoredAny;

use crate::{Error, ImportSettings, Result, ensure_model, ensure_settings, fault};

/// What PyTorch saved, under the names that the model will have.
#[derive(Clone, Debug)]
pub struct ForeignWeights {
    /// The file, as the user knows it.
    name: PathBuf,
    /// Each weight by its name.
    pub weights: BTreeMap<String, Tensor>,
}

/// The rest of `name`, if it is `layer` or lies within it.
fn within<'a>(name: &'a str, layer: &str) -> Option<&'a str> {
    name.strip_prefix(layer.trim_end_matches('.'))
        .filter(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl ForeignWeights {
    pub(crate) fn read(path: &Path, name: &Path, settings: &ImportSettings) -> Result<Self> {
        let (found, mut weights, file) = (load_weights(path)?, BTreeMap::new(), name.display());
        for layer in settings.rename.keys() {
            let is_there = found.keys().any(|name| within(name, layer).is_some());
            ensure_settings!(
                is_there,
                "{file}: import.rename names {layer:?}, but the weights are {}",
                refrain_report::words::a_few(&Vec::from_iter(found.keys().cloned()))
            );
        }
        for (name, tensor) in found {
            let holds_it = |layer: &String| within(&name, layer).is_some();
            if settings.ignore.iter().any(holds_it) {
                continue;
            }
            let values = tensor.flatten_all()?.to_vec1::<f32>()?;
            let is_finite = values.into_iter().all(f32::is_finite);
            ensure_model!(is_finite, "{file}: {name} has values that are not finite");
            // The last match is the longest.
            let renamed = settings.rename.iter().rev().find_map(|(from, to)| {
                Some(to.trim_end_matches('.').to_owned() + within(&name, from)?)
            });
            let name = renamed.as_deref().unwrap_or(&name).trim_start_matches('.');
            ensure_settings!(
                weights.insert(name.to_owned(), tensor).is_none(),
                "{file}: import.rename gives two weights the name {name}"
            );
        }
        let name = name.to_owned();
        Ok(Self { name, weights })
    }

    /// The size of a weight along an axis.
    pub fn size(&self, name: &str, axis: usize) -> Option<usize> {
        let size = *self.weights.get(name)?.dims().get(axis)?;
        (size > 0).then_some(size)
    }

    /// The same for a weight that must be there.
    pub fn needed(&self, name: &str, axis: usize) -> Result<usize> {
        self.size(name, axis).ok_or_else(|| {
            let shaped = |(name, tensor): (_, &Tensor)| format!("{name} {:?}", tensor.dims());
            let all = Vec::from_iter(self.weights.iter().map(shaped)).join(", ");
            let cause = format!("the model needs the matrix {name}, and the weights are {all}");
            self.misfit(cause)
        })
    }

    /// The name of the recurrent stack.
    fn stack(&self) -> Option<&str> {
        let mut names = self.weights.keys();
        names.find_map(|name| name.strip_suffix(".weight_hh_l0"))
    }

    /// `rnn`, `gru` or `lstm`.
    pub fn cell(&self) -> Option<&'static str> {
        let name = format!("{}.weight_hh_l0", self.stack()?);
        Some(match self.size(&name, 0)? / self.size(&name, 1)? {
            4 => "lstm",
            3 => "gru",
            _ => "rnn",
        })
    }

    /// The weights of the two plain cells look the same, so where the `sizes` that were read from
    /// them say `rnn`, the `given` settings must say which it is.
    pub(crate) fn check_cell(&self, sizes: &Overrides, given: &Overrides) -> Result<()> {
        let cell = |settings: &Overrides| {
            let table = settings.apply(&toml::Table::new()).ok()?;
            table.get("model")?.get("cell").cloned()
        };
        ensure_settings!(
            cell(sizes) != Some("rnn".into()) || cell(given).is_some(),
            "{}: the weights of a plain RNN do not show its nonlinearity; in a config file's [model], set cell = \"rnn\" for tanh, or cell = \"rnn-relu\"",
            self.name.display()
        );
        Ok(())
    }

    /// Whether the stack runs in both directions.
    pub fn is_bidirectional(&self) -> bool {
        let mut names = self.weights.keys();
        names.any(|name| name.ends_with("_l0_reverse"))
    }

    /// `model.hidden`, `model.layers` and `model.members`, as the weights have them.
    pub fn sizes(&self) -> Overrides {
        let mut sizes = Overrides::default();
        if let Some(stack) = self.stack() {
            let hidden = |layer: usize| self.size(&format!("{stack}.weight_hh_l{layer}"), 1);
            sizes.set("model", "hidden", hidden(0).map(|hidden| hidden as i64));
            let layers = (0..).map_while(hidden).count();
            sizes.set("model", "layers", Some(layers as i64));
            let has = |member| self.size(&format!("members.{member}.{stack}.weight_hh_l0"), 1);
            let members = 1 + (1..).map_while(has).count();
            sizes.set("model", "members", Some(members as i64));
        }
        sizes
    }

    fn misfit(&self, cause: impl std::fmt::Display) -> Error {
        fault!(
            Model,
            "{}: {cause}. A config file gives the model's settings, and [import] rename and ignore change the names. Only dense tensors of 16 to 64-bit floats are read",
            self.name.display()
        )
    }

    /// Overwrites `parameters`, or lists every name and shape that does not fit.
    pub(crate) fn load_into(&self, parameters: &Parameters) -> Result<()> {
        let loaded = parameters.load(&self.weights);
        loaded.map_err(|error| self.misfit(error.to_string().lines().next().unwrap_or_default()))
    }
}

/// Whether `path` has weights without a description.
pub(crate) fn is_foreign(path: &Path, application: &str) -> bool {
    ModelFile::<IgnoredAny>::read(path, application)
        .is_err_and(|error| matches!(error.cause, Cause::Bare(_)))
}
