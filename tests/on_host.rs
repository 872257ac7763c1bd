//! The GPU's kernels against the CPU's, through the real launch plans. `.ci/cuda-on-host` runs
//! these on a stand-in for the driver, and `--features cuda` on a GPU.

#[expect(dead_code, reason = "the library's tests use the rest")]
#[path = "library/compare.rs"]
mod compare;

use candle_core::{DType, Device, Module, Result, Tensor, Var};
use compare::{CELLS, assert_close, random, values, vectors};
use refrain_cuda::{Gpu, Holding, Plan};
use refrain_rnn::{Cell, Recurrent, RecurrentConfig, State};
use refrain_tensor::*;

/// `run`'s results on the GPU's kernels must be the CPU's, and the same each time, in so many `launches`.
fn agree(what: &str, launches: usize, run: impl Fn(&Device) -> Result<Vec<Tensor>>) -> Result<()> {
    Backend::Cpu.select()?;
    let expected = run(&Device::Cpu)?;
    match refrain_cuda::is_on_host() {
        true => Backend::Plain.select()?,
        false => Backend::Cuda(0).select()?,
    }
    let (gpu, found) = (Gpu::get(0).unwrap(), run(&Backend::device())?);
    let before = gpu.launches();
    let again = run(&Backend::device())?;
    assert_eq!(
        (gpu.launches() - before, found.len()),
        (launches, expected.len()),
        "{what}"
    );
    for (index, expected) in expected.iter().enumerate() {
        assert_close(&found[index], expected, &format!("{what}, result {index}"));
        assert!(values(&found[index]) == values(&again[index]), "{what}");
    }
    Ok(())
}

/// With `is_full`, the layer has biases and an initial state, and every output counts in the loss.
fn layer(
    cell: Cell,
    hidden: usize,
    directions: usize,
    lengths: &[usize],
    is_full: bool,
) -> Result<()> {
    let (packing, seed) = (Packing::new(lengths), Seed::new(hidden as u64));
    let what = format!("{cell:?} of {hidden}, {directions} directions, {lengths:?}");
    agree(&what, 2 * usize::from(packing.rows() > 0), |device| {
        let parameters = Parameters::seeded(1);
        let config = RecurrentConfig::new(5, hidden)
            .bidirectional(directions == 2)
            .bias(is_full);
        let stack = Recurrent::new(cell, config, parameters.builder_on(DType::F32, device))?;
        let drawn = |dims: &[usize], at| random(dims, seed.at(at)).to_device(device);
        let state = [directions, lengths.len(), hidden];
        let [input, h, c] = [(&[packing.rows(), 5][..], 0), (&state, 1), (&state, 2)]
            .map(|(dims, at)| Var::from_tensor(&drawn(dims, at).unwrap()).unwrap());
        let initial = State::with_history(&h, cell.has_memory().then_some(c.as_tensor()))?;
        let output = stack.forward(
            &Packed::new(input.as_tensor().clone(), packing.clone())?,
            is_full.then_some(&initial),
        )?;
        let mut results = [vec![output.steps.rows().clone()], vectors(&output.last)?].concat();
        if packing.rows() == 0 {
            return Ok(results);
        }
        // Without, one direction's loss has only the steps, and two directions' only the final state.
        let counted = if is_full {
            &results[..]
        } else {
            &results[directions - 1..directions]
        };
        let weighed = |output: &Tensor| (output * drawn(output.dims(), 3)?)?.sum_all();
        let terms = counted.iter().map(weighed).collect::<Result<Vec<_>>>()?;
        let gradients = Tensor::stack(&terms, 0)?.sum_all()?.backward()?;
        let variables = [input, h, c].into_iter().chain(parameters.vars());
        results.extend(variables.filter_map(|var| gradients.get(&var).cloned()));
        Ok(results)
    })
}

fn holding(cell: Cell, hidden: usize) -> Holding {
    Plan::new(Gpu::get(0).unwrap(), cell, hidden)
        .unwrap()
        .holding()
}

#[test]
#[ignore = "needs a GPU or its stand-in"]
fn layers_in_registers() -> Result<()> {
    for cell in CELLS {
        layer(cell, 1, 1, &[1], true)?;
        layer(cell, 1, 2, &[0, 0], true)?;
        layer(cell, 13, 2, &[3, 0, 17, 1, 17], true)?;
        layer(cell, 13, 1, &[4, 4], false)?;
        layer(cell, 37, 2, &[2, 5], false)?;
    }
    assert_eq!(holding(Cell::Lstm, 96), Holding::Registers);
    layer(Cell::Lstm, 96, 1, &[3], true)
}

#[test]
#[ignore = "needs a GPU or its stand-in"]
fn layers_that_read_their_weights() -> Result<()> {
    assert_eq!(holding(Cell::RnnTanh, 97), Holding::Shared);
    layer(Cell::RnnTanh, 97, 2, &[2, 0, 4, 1, 3], true)?;
    layer(Cell::Gru, 101, 2, &[3, 1], true)?;
    layer(Cell::Lstm, 100, 1, &[1, 3, 2, 3, 0, 2], false)?;
    assert_eq!(holding(Cell::RnnRelu, 263), Holding::Cache);
    layer(Cell::RnnRelu, 263, 1, &[0, 0, 3, 0, 0], true)?;
    layer(Cell::Lstm, 403, 1, &[2, 3], true)
}

#[test]
#[ignore = "needs a GPU or its stand-in"]
fn optimisers_on_whole_parameters_and_on_rows() -> Result<()> {
    let (adam, sgd) = (
        AdamConfig::default()
            .learning_rate(0.1)
            .weight_decay(0.1)
            .clip(0.5),
        SgdConfig::default()
            .learning_rate(0.1)
            .momentum(0.9)
            .weight_decay(0.1),
    );
    for rule in ["Adam", "AdamW", "Sgd"] {
        agree(rule, 3 * 3, |device| {
            let parameters = Parameters::seeded(1);
            let builder = parameters.builder_on(DType::F32, device);
            let (table, head) = (
                Embedding::new(9, 37, builder.pp("table"))?.sparse(),
                Linear::new(37, 11, builder)?,
            );
            let mut optimizer: Optimizer = match rule {
                "Adam" => Adam::new(&parameters, adam).into(),
                "AdamW" => AdamW::new(&parameters, adam).into(),
                _ => Sgd::new(&parameters, sgd).into(),
            };
            for ids in [[8u32, 2, 2], [0, 2, 5], [8, 7, 1]] {
                let outputs = head.forward(&table.forward(&Tensor::new(&ids, device)?)?)?;
                optimizer.step(mse(&outputs, &random(&[3, 11], Seed::new(0)))?)?;
            }
            Ok(parameters
                .snapshot()?
                .into_values()
                .chain(optimizer.state()?.into_values())
                .collect())
        })?;
    }
    Ok(())
}
