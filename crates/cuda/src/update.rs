//! An optimiser's step on candle's tensors, in one launch for each parameter.

use candle_core::{Result, Tensor, bail};
use refrain_kernels::{AdamStep, SgdStep};

use crate::Gpu;
use crate::compiler::Source;
use crate::gpu::Launch;
use crate::tensors::{address, stream};

/// `Update` in `update.cu`.
#[repr(C)]
struct Update {
    /// The addresses of the parameter and its moments.
    changed: [u64; 3],
    /// Those of the gradient and its rows, its number of values, and those in a row.
    gradient: [u64; 4],
    factors: [[f32; 5]; 2],
}

/// The factors of one step, five to a row in the order of `update.cu`, and how many moments it has.
#[derive(Clone, Copy)]
pub struct Step([[f64; 5]; 2], usize);

impl From<AdamStep> for Step {
    fn from(own: AdamStep) -> Self {
        let ([beta, square_beta], [first, second]) = (own.betas, own.corrections());
        let [gain, square_gain] = own.betas.map(|beta| 1.0 - beta);
        let shrink = 1.0 - own.rate * own.decoupled_decay;
        let leading = [own.scale, own.coupled_decay, beta, gain, square_beta];
        let trailing = [square_gain, own.rate * first, second, own.epsilon, shrink];
        Self([leading, trailing], 2)
    }
}

impl From<SgdStep> for Step {
    fn from(own: SgdStep) -> Self {
        let leading = [own.scale, own.decay, own.momentum, 1.0, 0.0];
        Self([leading, [0.0, own.rate, 0.0, 0.0, 1.0]], 1)
    }
}

impl Step {
    /// Changes `tensors`, a parameter and then its moments, in place. With `rows`, which ascend,
    /// the gradient has only those.
    pub fn apply(
        self,
        gpu: &Gpu,
        tensors: &[&Tensor],
        gradient: &Tensor,
        rows: Option<&[u32]>,
    ) -> Result<()> {
        let (device, count) = (gradient.device(), gradient.elem_count());
        let (size, mut width) = (tensors[0].elem_count(), 1);
        if let Some(rows) = rows {
            width = tensors[0].dims2()?.1;
            let is_within = |&last: &u32| (last as usize + 1) * width <= size;
            if !(rows.last().is_none_or(is_within) && rows.is_sorted_by(|a, b| a < b)) {
                bail!("a gradient's rows do not fit its parameter");
            }
        }
        if count == 0 {
            return Ok(());
        }
        let gradient = gradient.contiguous()?;
        let places = rows.map(|rows| Tensor::new(rows, device)).transpose()?;
        let of = |at: usize| address::<f32>((at <= self.1).then(|| tensors[at]), size, device);
        let wanted = rows.map_or(size, |rows| rows.len() * width);
        let gradient_at = address::<f32>(Some(&gradient), wanted, device)?;
        let places_at = address::<u32>(places.as_ref(), count / width, device)?;
        let update = Update {
            changed: [of(0)?, of(1)?, of(2)?],
            gradient: [gradient_at, places_at, count as u64, width as u64],
            factors: self.0.map(|row| row.map(|factor| factor as f32)),
        };
        let source = &Source::update();
        let launch = Launch {
            source,
            name: c"update",
            blocks: [count.div_ceil(source.threads), 1],
            shared: 0,
            stream: stream(gpu, device)?,
        };
        // SAFETY: each array's size and device were checked, and the rows lie within the parameter.
        // candle frees memory in the order of the same stream.
        unsafe { gpu.launch(launch, &update) }.map_err(candle_core::Error::msg)
    }
}
