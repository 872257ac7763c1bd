//! One recurrent layer, forward and backward.

use numpy::{IntoPyArray, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use refrain_kernels::{Cell, Layer, LayerShape, LayerState, Packing, Wanted, Weights};

use crate::arrays::{Given, Made, invalid, optional, values};
use crate::threads::{Hardware, compute};

/// `h` and `c`.
type State<T> = (Option<T>, Option<T>);

fn state<'a>((h, c): &'a State<Given>) -> PyResult<LayerState<&'a [f32]>> {
    let (h, c) = (optional(h)?, optional(c)?);
    Ok(LayerState { h, c })
}

fn made(py: Python, state: LayerState<Vec<f32>>) -> State<Made> {
    let array = |values: Vec<f32>| values.into_pyarray(py);
    (state.h.map(array), state.c.map(array))
}

/// Each direction has `weight_ih` and `weight_hh`, and may have two biases.
fn weights<'a>(directions: &'a [Vec<Given>]) -> PyResult<Vec<Weights<&'a [f32]>>> {
    let one = |arrays: &'a Vec<Given>| {
        let (weight_ih, weight_hh, biases) =
            match arrays.iter().map(values).collect::<PyResult<Vec<_>>>()?[..] {
                [ih, hh] => (ih, hh, None),
                [ih, hh, bias_ih, bias_hh] => (ih, hh, Some([bias_ih, bias_hh])),
                _ => return Err(invalid("a direction has two or four parameters")),
            };
        Ok(Weights {
            weight_ih,
            weight_hh,
            biases,
        })
    };
    directions.iter().map(one).collect()
}

/// The cell of one of PyTorch's modes.
pub fn cell(mode: &str) -> PyResult<Cell> {
    Ok(match mode {
        "RNN_TANH" => Cell::RnnTanh,
        "RNN_RELU" => Cell::RnnRelu,
        "LSTM" => Cell::Lstm,
        "GRU" => Cell::Gru,
        _ => return Err(invalid(format!("there is no cell {mode}"))),
    })
}

/// The sequences that have so many rows at each step, longest first.
pub fn packing(batch_sizes: &[i64], rows: usize) -> PyResult<Packing> {
    let total = batch_sizes.iter().try_fold(0usize, |sum, &size| {
        sum.checked_add(usize::try_from(size).ok()?)
    });
    if total != Some(rows) || !batch_sizes.is_sorted_by(|earlier, later| earlier >= later) {
        return Err(invalid(format!(
            "batch_sizes must never rise, and must add up to the {rows} rows"
        )));
    }
    let length = |sequence| batch_sizes.partition_point(|&size| size > sequence);
    let sequences = 0..batch_sizes.first().copied().unwrap_or(0);
    Ok(Packing::new(&Vec::from_iter(sequences.map(length))))
}

/// What backward needs of a forward pass.
#[pyclass(frozen, module = "refrain._native")]
pub struct Tape {
    tape: refrain_kernels::Tape,
    work: usize,
}

/// The output rows and the final state of a layer, and its tape if it is to `record` one.
#[pyfunction]
pub fn forward<'py>(
    py: Python<'py>,
    layer: (String, usize),
    packed: (Given<'py>, PyReadonlyArray1<'py, i64>),
    directions: Vec<Vec<Given<'py>>>,
    initial: State<Given<'py>>,
    record: bool,
    hardware: Hardware,
) -> PyResult<(Made<'py>, State<Made<'py>>, Option<Tape>)> {
    let ((mode, hidden), (input, batch_sizes)) = (layer, packed);
    let cell = cell(&mode)?;
    let &[rows, features] = input.shape() else {
        return Err(invalid("the input must be [rows, features]"));
    };
    let packing = packing(batch_sizes.as_slice()?, rows)?;
    let shape = LayerShape {
        cell,
        input: features,
        hidden,
    };
    let (input, weights, initial) = (values(&input)?, weights(&directions)?, state(&initial)?);
    let size = |own: &Weights<&[f32]>| own.weight_ih.len() + own.weight_hh.len();
    let size: usize = weights.iter().map(size).sum();
    // Reading a weight from memory takes as long as a few rows' products with it.
    let work = size.saturating_mul(rows + 8);
    let (output, tape) = compute(py, hardware, (work, record), |engine| {
        Layer::once(
            engine,
            (shape, &weights),
            (&packing, input),
            initial,
            [record, true],
        )
    })?;
    let tape = tape.map(|tape| Tape { tape, work });
    Ok((output.steps.into_pyarray(py), made(py, output.last), tape))
}

#[pymethods]
impl Tape {
    /// The gradients of the input, of the initial state and of each parameter, as far as `wanted`.
    fn backward<'py>(
        &self,
        input: Given<'py>,
        directions: Vec<Vec<Given<'py>>>,
        d_steps: Option<Given<'py>>,
        d_last: State<Given<'py>>,
        wanted: (bool, bool),
        hardware: Hardware,
    ) -> PyResult<(Option<Made<'py>>, State<Made<'py>>, Vec<Made<'py>>)> {
        let py = input.py();
        let wanted = Wanted {
            input: wanted.0,
            weights: wanted.1,
        };
        let input = values(&input)?;
        let weights = weights(&directions)?;
        let d_steps = optional(&d_steps)?;
        let d_last = state(&d_last)?;
        let gradients = compute(py, hardware, (self.work, true), |engine| {
            self.tape
                .backward(engine, &weights, input, d_steps, d_last, wanted)
        })?;
        let parameters = gradients.weights.into_iter().flat_map(|weights| {
            [weights.weight_ih, weights.weight_hh]
                .into_iter()
                .chain(weights.biases.into_iter().flatten())
        });
        Ok((
            gradients.input.map(|input| input.into_pyarray(py)),
            made(py, gradients.initial),
            parameters.map(|values| values.into_pyarray(py)).collect(),
        ))
    }
}
