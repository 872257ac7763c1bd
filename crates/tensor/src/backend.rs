//! Where a process computes.

use std::fmt;
use std::str::FromStr;
use std::sync::{PoisonError, RwLock};

use candle_core::{DType, Device, Result, Tensor};
use refrain_kernels::Engine;

use crate::error::invalid;

/// Where a process computes: `cpu`, `plain`, `cuda` or `cuda:N`.
///
/// ```
/// use refrain_tensor::Backend;
///
/// assert_eq!("cuda:1".parse(), Ok(Backend::Cuda(1)));
/// assert_eq!(Backend::current(), Backend::Cpu);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The fused kernels.
    #[default]
    Cpu,
    /// The plain twins on the CPU. This is slow, and checks them without a GPU.
    Plain,
    /// The NVIDIA GPU of this number, where recurrent layers and optimisers have kernels, and all else
    /// runs as its plain twin. It needs the `cuda` feature.
    Cuda(usize),
}

static SELECTED: RwLock<(Backend, Device)> = RwLock::new((Backend::Cpu, Device::Cpu));

impl Backend {
    /// Makes this the backend of the whole process. Build models after this call, since their
    /// parameters stay where they were made.
    pub fn select(self) -> Result<()> {
        let device = match self {
            Self::Cpu | Self::Plain => Device::Cpu,
            Self::Cuda(_) if !candle_core::utils::cuda_is_available() => {
                return Err(invalid("this program was built without CUDA; build it with `--features cuda`, or use the CPU"));
            }
            Self::Cuda(number) => refrain_cuda::tensors::device(number).map_err(|error| {
                let cause = error.to_string();
                invalid(format!("there is no CUDA device {number} to use; nvidia-smi lists those that the driver sees ({})", cause.lines().next().unwrap_or_default()))
            })?,
        };
        *SELECTED.write().unwrap_or_else(PoisonError::into_inner) = (self, device);
        Ok(())
    }

    /// The one that was selected last.
    pub fn current() -> Self {
        SELECTED.read().unwrap_or_else(PoisonError::into_inner).0
    }

    /// Its device.
    pub fn device() -> Device {
        let selected = SELECTED.read().unwrap_or_else(PoisonError::into_inner);
        selected.1.clone()
    }
}

impl FromStr for Backend {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "cpu" => Ok(Self::Cpu),
            "plain" => Ok(Self::Plain),
            "cuda" => Ok(Self::Cuda(0)),
            other => match other.strip_prefix("cuda:").map(str::parse::<u16>) {
                Some(Ok(number)) => Ok(Self::Cuda(number.into())),
                _ => Err("expected cpu, cuda, cuda:N or plain"),
            },
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Plain => formatter.write_str("plain"),
            Self::Cuda(number) => write!(formatter, "cuda:{number}"),
        }
    }
}

/// Whether the kernels can take these tensors: all are `f32`, on the CPU, and the
/// [`Backend`] is not the plain one.
pub fn applies<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> bool {
    Backend::current() != Backend::Plain && tensors.into_iter().all(is_native)
}

pub(crate) fn is_native(tensor: &Tensor) -> bool {
    tensor.dtype() == DType::F32 && tensor.device().is_cpu()
}

/// The calling thread's engine.
pub fn engine() -> Result<Engine> {
    Engine::current().map_err(invalid)
}

/// The same for an operation, which is training if one of its `operands` needs a gradient.
pub fn engine_for(operands: &[&Tensor]) -> Result<Engine> {
    Ok(engine()?.training(operands.iter().any(|operand| operand.track_op())))
}
