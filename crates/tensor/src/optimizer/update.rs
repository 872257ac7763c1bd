//! The update of one parameter: fused on the CPU or a GPU, or plain.

use candle_core::{DType, Result, Tensor, Var};
use refrain_cuda::tensors::checked;
use refrain_cuda::{Gpu, Step};
use refrain_kernels::{AdamStep, Engine, SgdStep};

use crate::Gradient;
use crate::fused::{self, invalid, read, try_map};
use crate::values::modify;

/// An optimiser's step. Its scale, rate and number are settled by [`at`](Self::at).
#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Adam(AdamStep),
    Sgd(SgdStep),
}

impl Rule {
    /// PyTorch's names for the moments.
    pub fn moments(self) -> &'static [&'static str] {
        match self {
            Self::Adam(_) => &["exp_avg", "exp_avg_sq"],
            Self::Sgd(_) => &["momentum_buffer"],
        }
    }

    /// The settings that are shares, and those that are amounts.
    pub fn settings(self, rate: f64) -> ([f64; 2], [f64; 3]) {
        match self {
            Self::Adam(step) => {
                let decay = step.coupled_decay + step.decoupled_decay;
                (step.betas, [rate, step.epsilon, decay])
            }
            Self::Sgd(step) => ([step.momentum; 2], [rate, step.decay, 0.0]),
        }
    }

    pub fn at(mut self, scale: f64, rate: f64, number: u64) -> Self {
        match &mut self {
            Self::Adam(step) => (step.scale, step.rate, step.number) = (scale, rate, number),
            Self::Sgd(step) => (step.scale, step.rate) = (scale, rate),
        }
        self
    }
    /// `tensors` are the parameter and then its moments.
    pub fn apply(&self, engine: &Engine, tensors: &[&Var], gradient: &Gradient) -> Result<()> {
        let parameter = tensors[0].as_tensor();
        if !fused::applies([parameter]) {
            let what = format!("an optimiser of {} moments", tensors.len() - 1);
            let gpu = || checked(parameter.device(), &what, |gpu| self.sample(gpu, tensors));
            return match (parameter.dtype() == DType::F32).then(gpu).flatten() {
                Some(gpu) => self.launch(gpu, tensors, gradient),
                None => self.apply_plain(tensors, gradient),
            };
        }
        let values = read(gradient.values())?;
        modify_all(tensors, Vec::new(), &mut |arrays| match gradient {
            Gradient::Dense(_) => self.fused(engine, arrays, &values),
            Gradient::Rows { rows, .. } => {
                let width = parameter.dim(1)?;
                let place = |&row: &u32| row as usize * width..(row as usize + 1) * width;
                let places = rows.iter().map(place);
                let pick = |array: &&mut [f32]| {
                    Vec::from_iter(places.clone().flat_map(|place| &array[place]).copied())
                };
                let mut picked: Vec<Vec<f32>> = arrays.iter().map(pick).collect();
                let slices = picked.iter_mut().map(Vec::as_mut_slice).collect();
                self.fused(engine, slices, &values)?;
                for (array, picked) in arrays.into_iter().zip(picked) {
                    for (place, row) in places.clone().zip(picked.chunks(width.max(1))) {
                        array[place].copy_from_slice(row);
                    }
                }
                Ok(())
            }
        })
    }

    fn fused(&self, engine: &Engine, mut arrays: Vec<&mut [f32]>, gradient: &[f32]) -> Result<()> {
        match (self, &mut arrays[..]) {
            (Self::Adam(step), [parameter, mean, square]) => {
                step.apply(engine, parameter, gradient, [mean, square])
            }
            (Self::Sgd(step), [parameter, velocity]) => {
                step.apply(engine, parameter, gradient, velocity)
            }
            _ => unreachable!("a slot has the moments of its rule"),
        }
        .map_err(invalid)
    }

    fn launch(&self, gpu: &Gpu, tensors: &[&Var], gradient: &Gradient) -> Result<()> {
        let step: Step = match *self {
            Self::Adam(step) => step.into(),
            Self::Sgd(step) => step.into(),
        };
        let rows = match gradient {
            Gradient::Rows { rows, .. } => Some(&rows[..]),
            Gradient::Dense(_) => None,
        };
        let tensors = Vec::from_iter(tensors.iter().map(|var| var.as_tensor()));
        step.apply(gpu, &tensors, gradient.values(), rows)
    }

    /// What this step makes of a small parameter and its moments, on the kernel and on the twin.
    fn sample(&self, gpu: &Gpu, like: &[&Var]) -> Result<Vec<(Tensor, Tensor)>> {
        let table = Tensor::new(&[[0.1f32, 0.7], [0.4, 0.2], [0.9, 0.3]], like[0].device())?;
        let (rows, values) = (vec![0, 2], table.narrow(0, 1, 2)?.neg()?);
        let gradient = Gradient::Rows { rows, values };
        let fresh = |_| Var::from_tensor(&table);
        let (found, expected) = (try_map(like, fresh)?, try_map(like, fresh)?);
        self.launch(gpu, &Vec::from_iter(&found), &gradient)?;
        self.apply_plain(&Vec::from_iter(&expected), &gradient)?;
        let [found, expected] = [found, expected].map(|vars| vars.into_iter().map(Var::into_inner));
        Ok(found.zip(expected).collect())
    }

    fn apply_plain(&self, tensors: &[&Var], gradient: &Gradient) -> Result<()> {
        let old = tensors.iter().map(|var| var.as_tensor().detach());
        match gradient {
            Gradient::Dense(values) => {
                let new = self.plain(&Vec::from_iter(old), values)?;
                std::iter::zip(tensors, new).try_for_each(|(var, new)| var.set(&new))
            }
            Gradient::Rows { values, .. } if values.elem_count() == 0 => Ok(()),
            Gradient::Rows { rows, values } => {
                let rows = Tensor::new(&rows[..], values.device())?;
                let picked = try_map(old.clone(), |all| all.index_select(&rows, 0))?;
                let places = rows.unsqueeze(1)?.broadcast_as(values.shape())?;
                let places = places.contiguous()?;
                old.zip(self.plain(&picked, values)?)
                    .try_for_each(|(all, new)| all.scatter_set(&places, &new, 0))
            }
        }
    }

    /// The new values of a parameter and its moments.
    fn plain(&self, old: &[Tensor], gradient: &Tensor) -> Result<Vec<Tensor>> {
        let parameter = &old[0];
        Ok(match self {
            Self::Adam(step) => {
                let ([beta, square_beta], [first, second]) = (step.betas, step.corrections());
                let gradient = ((gradient * step.scale)? + parameter * step.coupled_decay)?;
                let mean = ((&old[1] * beta)? + &gradient * (1.0 - beta))?;
                let square = ((&old[2] * square_beta)? + gradient.sqr()? * (1.0 - square_beta))?;
                let change =
                    ((&mean * (step.rate * first))? / square.sqrt()?.affine(second, step.epsilon))?;
                let decayed = (parameter * (1.0 - step.rate * step.decoupled_decay))?;
                vec![(decayed - change)?, mean, square]
            }
            Self::Sgd(step) => {
                let gradient = ((gradient * step.scale)? + parameter * step.decay)?;
                let velocity = ((&old[1] * step.momentum)? + gradient)?;
                vec![(parameter - &velocity * step.rate)?, velocity]
            }
        })
    }
}

type Change<'a> = &'a mut dyn FnMut(Vec<&mut [f32]>) -> Result<()>;

/// Calls `change` with the values of `opened` and then of each of `tensors`.
fn modify_all(tensors: &[&Var], opened: Vec<&mut [f32]>, change: Change) -> Result<()> {
    match tensors.split_first() {
        None => change(opened),
        Some((first, rest)) => modify(first, |values| {
            let mut opened = opened;
            opened.push(values);
            modify_all(rest, opened, change)
        }),
    }
}
