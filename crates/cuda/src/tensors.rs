//! The kernels on candle's tensors, behind checks that make them safe.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, DeviceLocation, Error, Result, Storage, Tensor, WithDType, bail};
use refrain_kernels::{Packing, Weights};

use crate::{Gpu, Plan, is_on_host, table};

/// candle's device of this number, with one stream for all threads. With candle's usual stream for
/// each thread, nothing would order their work on a tensor that they share.
pub fn device(number: usize) -> Result<Device> {
    let device = Device::new_cuda_with_stream(number)?;
    #[cfg(feature = "cuda")]
    // SAFETY: events only order the work of several streams, and this device has one.
    unsafe {
        device.as_cuda_device()?.disable_event_tracking();
    }
    Ok(device)
}

/// The number of the GPU that has a device's memory.
fn ordinal(device: &Device) -> Option<usize> {
    match device.location() {
        DeviceLocation::Cuda { gpu_id } if !is_on_host() => Some(gpu_id),
        DeviceLocation::Cpu if is_on_host() => Some(0),
        _ => None,
    }
}

/// The GPU of a device, if the kernels for `what` work there. The first call runs `check`, which
/// gives pairs of their results and the reference path's. If those differ, it says so.
pub fn checked(
    device: &Device,
    what: &str,
    check: impl FnOnce(&'static Gpu) -> Result<Vec<(Tensor, Tensor)>>,
) -> Option<&'static Gpu> {
    static VERDICTS: Mutex<BTreeMap<(usize, String), Option<&Gpu>>> = Mutex::new(BTreeMap::new());
    let ordinal = ordinal(device)?;
    let passed = || {
        let gpu = Gpu::get(ordinal).map_err(Error::msg)?;
        for (found, expected) in check(gpu)? {
            let values = |tensor: &Tensor| tensor.flatten_all()?.to_vec1::<f32>();
            let (found, expected) = (values(&found)?, values(&expected)?);
            let largest = expected.iter().map(|own| own.abs()).fold(0.0, f32::max);
            let mut pairs = found.iter().zip(&expected);
            if !pairs.all(|(a, b)| (a - b).abs() <= 1e-4 * largest) {
                bail!("its results differ from those of candle's operations");
            }
        }
        Ok(gpu)
    };
    let tell = |error: &Error| {
        let cause = error.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        eprintln!(
            "warning: GPU {ordinal} runs {what} on candle's slower operations, not on Refrain's kernel: {cause}"
        );
    };
    let mut verdicts = VERDICTS.lock().unwrap_or_else(PoisonError::into_inner);
    *verdicts
        .entry((ordinal, what.into()))
        .or_insert_with(|| passed().inspect_err(tell).ok())
}

/// The stream on which candle works, once it is sure that `gpu` has the device's memory.
pub(crate) fn stream(gpu: &Gpu, device: &Device) -> Result<usize> {
    if !ordinal(device).is_some_and(|own| Gpu::get(own).is_ok_and(|own| std::ptr::eq(own, gpu))) {
        bail!("a kernel was given tensors of another device");
    }
    Ok(match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(device) => device.cuda_stream().cu_stream() as usize,
        _ => 0,
    })
}

/// Where a contiguous tensor of `count` values on `device` begins, or 0 for none.
pub(crate) fn address<T: WithDType>(
    tensor: Option<&Tensor>,
    count: usize,
    device: &Device,
) -> Result<u64> {
    let Some(tensor) = tensor else { return Ok(0) };
    let is_there = tensor.is_contiguous() && tensor.device().same_device(device);
    if !is_there || (tensor.dtype(), tensor.elem_count()) != (T::DTYPE, count) {
        bail!(
            "a kernel needs {count} contiguous values of {:?} on {device:?}, and got {tensor:?}",
            T::DTYPE
        );
    }
    let (storage, layout) = tensor.storage_and_layout();
    let start = match &*storage {
        Storage::Cpu(values) => values.as_slice::<T>()?.as_ptr() as u64,
        #[cfg(feature = "cuda")]
        Storage::Cuda(values) => {
            use candle_core::cuda::cudarc::driver::DevicePtr;
            let stream = values.device.cuda_stream();
            match T::DTYPE {
                DType::U32 => values.as_cuda_slice::<u32>()?.device_ptr(&stream).0,
                _ => values.as_cuda_slice::<f32>()?.device_ptr(&stream).0,
            }
        }
        _ => bail!("the kernels do not run on {device:?}"),
    };
    Ok(start + (layout.start_offset() * size_of::<T>()) as u64)
}

/// `h` and `c`, or their gradients, each `[directions, sequences, hidden]`. `None` is zeros.
pub type State = [Option<Tensor>; 2];

/// A layer on one batch that has some rows. No tensor here has a graph.
pub struct Layer {
    plan: Plan,
    packing: Packing,
    table: Tensor,
    weights: Vec<Weights<Tensor>>,
    /// All directions' `weight_ih`, below each other.
    joined: Tensor,
    input: Tensor,
    /// The kept values and each row's previous `h`, if backward is to follow.
    tape: [Option<Tensor>; 2],
}

impl Layer {
    /// `input` is `[rows, features]`. All tensors are contiguous.
    pub fn new(
        plan: Plan,
        weights: Vec<Weights<Tensor>>,
        (packing, input): (&Packing, Tensor),
        records: bool,
    ) -> Result<Self> {
        let (rows, directions, device) = (packing.rows(), weights.len(), input.device());
        let zeros = |dims: &[usize]| Tensor::zeros(dims, DType::F32, device);
        let room = |dims: &[usize]| records.then(|| zeros(dims)).transpose();
        Ok(Self {
            tape: [
                room(&[rows, directions, plan.kept(), plan.hidden])?,
                room(&[directions, rows, plan.hidden])?,
            ],
            table: Tensor::new(table(packing), device)?,
            joined: Tensor::cat(&Vec::from_iter(weights.iter().map(|own| &own.weight_ih)), 0)?,
            packing: packing.clone(),
            plan,
            weights,
            input,
        })
    }

    fn zeros(&self, dims: &[usize]) -> Result<Tensor> {
        Tensor::zeros(dims, DType::F32, self.input.device())
    }

    /// Launches the pass on the arrays that [`Arrays`](crate::Arrays) describes, and returns the
    /// state that it ends in. It is a backward one if there is `d_hidden`.
    fn launch(
        &self,
        [sums, steps, d_hidden]: [Option<&Tensor>; 3],
        first: &State,
    ) -> Result<State> {
        let (packing, plan, device) = (&self.packing, &self.plan, self.input.device());
        let (directions, hidden, gates) = (self.weights.len(), plan.hidden, plan.cell.gates());
        let units = packing.rows() * directions * hidden;
        let dims = [directions, packing.sequences(), hidden];
        let h = self.zeros(&dims)?;
        let c = plan.cell.has_memory().then(|| self.zeros(&dims));
        let last = [Some(h), c.transpose()?];
        let mut all = Vec::new();
        for own in [0, 1].map(|direction| self.weights.get(direction)) {
            all.push((own.map(|own| &own.weight_hh), gates * hidden * hidden));
            let biases = own.and_then(|own| own.biases.as_ref());
            all.extend([0, 1].map(|at| (biases.map(|both| &both[at]), gates * hidden)));
        }
        all.extend([(sums, gates * units), (steps, units)]);
        let vectors = first.iter().chain(&last);
        all.extend(vectors.map(|own| (own.as_ref(), dims.iter().product())));
        all.extend([
            (self.tape[0].as_ref(), plan.kept() * units),
            (self.tape[1].as_ref(), units),
            (d_hidden, gates * units),
        ]);
        let mut arrays = [address::<u32>(Some(&self.table), self.table.elem_count(), device)?; 16];
        for (place, (tensor, count)) in arrays[1..].iter_mut().zip(all) {
            *place = address::<f32>(tensor, count, device)?;
        }
        if directions > 2 || (d_hidden.is_some() && self.tape[0].is_none()) {
            bail!("a layer has one or two directions, and backward needs its tape");
        }
        let sizes = [packing.sequences(), packing.steps(), packing.rows()];
        // SAFETY: the table is this batch's, and each array's size and device were checked. Those
        // that are written are new. candle frees memory in the order of the same stream.
        unsafe { plan.launch(d_hidden.is_some(), sizes, arrays, stream(plan.gpu, device)?) }
            .map_err(Error::msg)?;
        Ok(last)
    }

    /// The output, `[rows, directions × hidden]`, and the final state.
    pub fn forward(&self, initial: &State) -> Result<(Tensor, State)> {
        let sums = self.input.matmul(&self.joined.t()?)?;
        let steps = self.zeros(&[self.packing.rows(), self.weights.len() * self.plan.hidden])?;
        let last = self.launch([Some(&sums), Some(&steps), None], initial)?;
        Ok((steps, last))
    }

    /// The gradients of the input if it is `wanted`, of the initial state, and of the weights.
    pub fn backward(
        &self,
        d_steps: Option<&Tensor>,
        d_last: &State,
        wanted: bool,
    ) -> Result<(Option<Tensor>, State, Vec<Weights<Tensor>>)> {
        let (rows, directions) = (self.packing.rows(), self.weights.len());
        let size = self.plan.cell.gates() * self.plan.hidden;
        let d_sums = self.zeros(&[rows, directions * size])?;
        let d_hidden = self.zeros(&[directions, rows, size])?;
        let d_initial = self.launch([Some(&d_sums), d_steps, Some(&d_hidden)], d_last)?;

        let previous = self.tape[1].as_ref().expect("the launch has checked it");
        let ones = Tensor::ones((directions, 1, rows), DType::F32, self.input.device())?;
        let joined = d_sums.t()?.matmul(&self.input)?;
        let weight_ih = joined.reshape((directions, size, ()))?;
        let weight_hh = d_hidden.t()?.matmul(previous)?;
        let biases = [ones.get(0)?.matmul(&d_sums)?, ones.matmul(&d_hidden)?];
        let of_direction = |(direction, own): (usize, &Weights<Tensor>)| {
            let bias = |at: usize| biases[at].reshape((directions, size))?.get(direction);
            Ok(Weights {
                weight_ih: weight_ih.get(direction)?,
                weight_hh: weight_hh.get(direction)?,
                biases: own.biases.as_ref().and(Some([bias(0)?, bias(1)?])),
            })
        };
        let d_weights = self.weights.iter().enumerate().map(of_direction);
        let d_weights = d_weights.collect::<Result<_>>()?;
        let d_input = wanted.then(|| d_sums.matmul(&self.joined)).transpose()?;
        Ok((d_input, d_initial, d_weights))
    }
}
