//! A seeded, ordered store of a model's parameters.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Result, Shape, Tensor, TensorId, Var};
use candle_nn::init::NormalOrUniform;
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use rand::Rng;
use refrain_kernels::Seed;

use crate::error::invalid;

/// The trainable tensors of a model, by name. Clones share them.
///
/// A parameter is made when a layer first asks the [`builder`](Self::builder) for it. Its values
/// depend on the seed and its name alone, so adding a layer changes no other.
#[derive(Clone, Debug)]
pub struct Parameters {
    seed: Seed,
    vars: Arc<Mutex<BTreeMap<String, Var>>>,
    frozen: Arc<Mutex<Frozen>>,
}

#[derive(Debug, Default)]
struct Frozen {
    prefixes: Vec<String>,
    /// The views without a gradient that layers were given, and their names.
    views: Vec<(TensorId, String)>,
}

impl Frozen {
    fn holds(&self, name: &str) -> bool {
        self.prefixes.iter().any(|prefix| begins_with(name, prefix))
    }
}

/// `rnn.bias_hh_l0_reverse` belongs to `rnn.l0`, and `fc1.weight` to `fc1`.
pub(crate) fn layer_name(parameter: &str) -> String {
    let (path, last) = parameter.rsplit_once('.').unwrap_or(("", parameter));
    let last = match last.split('_').collect::<Vec<_>>()[..] {
        ["weight" | "bias", "ih" | "hh", layer, ..] => layer,
        ["weight" | "bias"] if !path.is_empty() => "",
        _ => last,
    };
    format!("{path}.{last}").trim_matches('.').to_owned()
}

/// A `*` in `prefix` stands for any characters. A layer's name means it in every member of an ensemble.
fn begins_with(name: &str, prefix: &str) -> bool {
    let numbered = name.strip_prefix("members.");
    let within = numbered.and_then(|rest| rest.split_once('.'));
    if within.is_some_and(|(_, own)| begins_with(own, prefix)) {
        return true;
    }
    let mut parts = prefix.split('*');
    let rest = name.strip_prefix(parts.next().unwrap_or_default());
    let rest =
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some() || layer_name(name) == prefix
}

impl Parameters {
    /// An empty store.
    pub fn seeded(seed: u64) -> Self {
        Self {
            seed: Seed::new(seed).named("parameters"),
            vars: Arc::default(),
            frozen: Arc::default(),
        }
    }

    /// A builder of trainable `f32` parameters, for our layers and for candle's. They are on the
    /// CPU, unless another [`Backend`](crate::Backend) was selected.
    pub fn builder(&self) -> VarBuilder<'static> {
        self.builder_on(DType::F32, &crate::Backend::device())
    }

    /// A builder of trainable parameters of another type, or on another device.
    pub fn builder_on(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(Backend(self.clone())), dtype, device.clone())
    }

    /// A builder for inference. A model built from it shares these parameters' memory, so it
    /// follows their updates, but it records no graph and saves no activations.
    pub fn detached(&self) -> VarBuilder<'static> {
        let vars = self.lock();
        let first = vars.values().next().map(|var| (var.dtype(), var.device()));
        let (dtype, device) = first.unwrap_or((DType::F32, &Device::Cpu));
        let detach = |(name, var): (&String, &Var)| (name.clone(), var.as_tensor().detach());
        VarBuilder::from_tensors(vars.iter().map(detach).collect(), dtype, device)
    }

    /// The parameters in the order of their names.
    pub fn named(&self) -> Vec<(String, Var)> {
        Vec::from_iter(self.lock().clone())
    }

    /// The parameters in the order of their names, as candle's optimisers take them.
    pub fn vars(&self) -> Vec<Var> {
        self.lock().values().cloned().collect()
    }

    /// Keeps our optimisers from changing any parameter whose name begins with `prefix`, in which
    /// `*` stands for any characters. `rnn.l0` is a stack's first layer, as in a profile. Layers
    /// that are built after this also skip the work of those gradients.
    pub fn freeze(&self, prefix: &str) {
        self.frozen().prefixes.push(prefix.to_owned());
    }

    /// The names that [`freeze`](Self::freeze) would take `prefix` to mean.
    pub fn matching(&self, prefix: &str) -> Vec<String> {
        let is_meant = |name: &&String| begins_with(name, prefix);
        self.lock().keys().filter(is_meant).cloned().collect()
    }

    /// The [`named`](Self::named) parameters that are not frozen.
    pub fn trainable(&self) -> Vec<(String, Var)> {
        let (mut all, frozen) = (self.named(), self.frozen());
        all.retain(|(name, _)| !frozen.holds(name));
        all
    }

    /// The number of values in all parameters.
    pub fn count(&self) -> usize {
        self.lock().values().map(|var| var.elem_count()).sum()
    }

    /// A copy of the current values.
    pub fn snapshot(&self) -> Result<BTreeMap<String, Tensor>> {
        let copy =
            |(name, var): (String, Var)| Ok((name, var.as_tensor().detach().force_contiguous()?));
        self.named().into_iter().map(copy).collect()
    }

    /// Overwrites every parameter. If names or shapes differ, the error lists them all and
    /// nothing changes.
    pub fn load(&self, tensors: &BTreeMap<String, Tensor>) -> Result<()> {
        let vars = self.lock();
        let unexpected = tensors.keys().filter(|name| !vars.contains_key(*name));
        let mut faults =
            Vec::from_iter(unexpected.map(|name| format!("{name} is not in the model")));
        for (name, var) in vars.iter() {
            match tensors.get(name).map(Tensor::dims) {
                None => faults.push(format!("{name} is missing")),
                Some(dims) if dims != var.dims() => {
                    faults.push(wrong_shape(name, dims, var.dims()))
                }
                Some(_) => (),
            }
        }
        if !faults.is_empty() {
            let message = format!("the weights do not fit the model: {}", faults.join("; "));
            return Err(invalid(message));
        }
        vars.iter().try_for_each(|(name, var)| {
            let tensor = tensors[name].detach().to_device(var.device())?;
            var.set(&tensor.to_dtype(var.dtype())?.force_contiguous()?)
        })
    }

    /// Every tensor that a layer in training may hold, with its name.
    pub(crate) fn ids(&self) -> Vec<(TensorId, String)> {
        let vars = self.named().into_iter().map(|(name, var)| (var.id(), name));
        vars.chain(self.frozen().views.clone()).collect()
    }

    /// The tensor that a layer gets for `var`.
    fn lend(&self, name: &str, var: &Var) -> Tensor {
        let mut frozen = self.frozen();
        if !frozen.holds(name) {
            return var.as_tensor().clone();
        }
        let view = var.as_tensor().detach();
        frozen.views.push((view.id(), name.to_owned()));
        view
    }

    fn frozen(&self) -> MutexGuard<'_, Frozen> {
        self.frozen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Var>> {
        self.vars.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn wrong_shape(name: &str, found: &[usize], expected: &[usize]) -> String {
    format!("{name} has shape {found:?}, expected {expected:?}")
}

/// What candle's `init` means, drawn from `seed` because candle's CPU generator has none.
fn draw(init: Init, shape: &Shape, seed: Seed) -> Vec<f64> {
    let (mut rng, values) = (seed.rng(), 0..shape.elem_count());
    match init {
        Init::Const(value) => values.map(|_| value).collect(),
        Init::Uniform { lo, up } => values
            .map(|_| lo + (up - lo) * rng.random::<f64>())
            .collect(),
        Init::Randn { mean, stdev } => values
            .map(|_| mean + stdev * rng.sample::<f64, _>(rand_distr::StandardNormal))
            .collect(),
        Init::Kaiming {
            dist,
            fan,
            non_linearity,
        } => {
            let stdev = non_linearity.gain() / (fan.for_shape(shape) as f64).sqrt();
            let up = 3f64.sqrt() * stdev;
            let init = match dist {
                NormalOrUniform::Normal => Init::Randn { mean: 0.0, stdev },
                NormalOrUniform::Uniform => Init::Uniform { lo: -up, up },
            };
            draw(init, shape, seed)
        }
    }
}

struct Backend(Parameters);

impl SimpleBackend for Backend {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let mut vars = self.0.lock();
        match vars.get(name) {
            Some(var) if var.shape() == &shape => Ok(self.0.lend(name, var)),
            Some(var) => Err(invalid(wrong_shape(name, var.dims(), shape.dims()))),
            None => {
                let values = draw(init, &shape, self.0.seed.named(name));
                let values = Tensor::from_vec(values, shape, &Device::Cpu)?;
                let var = Var::from_tensor(&values.to_dtype(dtype)?.to_device(device)?)?;
                vars.insert(name.to_owned(), var.clone());
                Ok(self.0.lend(name, &var))
            }
        }
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        let var = self.0.lock().get(name).cloned();
        var.map(|var| self.0.lend(name, &var))
            .ok_or_else(|| invalid(format!("there is no parameter {name}")))
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }
}
