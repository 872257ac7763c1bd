//! Memory grows with the length and with nothing else.

use std::sync::Arc;

use allocation_counter::measure;
use candle_core::{Device, Tensor};
use refrain_rnn::{Cell, Recurrent, RecurrentConfig};
use refrain_tensor::*;

fn constant(lengths: &[usize], features: usize) -> Packed {
    let packing = Packing::new(lengths);
    Packed::new(
        Tensor::full(0.5f32, (packing.rows(), features), &Device::Cpu).unwrap(),
        packing,
    )
    .unwrap()
}

fn model(cell: Cell, hidden: usize) -> (Recurrent, Adam) {
    let parameters = Parameters::seeded(1);
    let stack =
        Recurrent::new(cell, RecurrentConfig::new(4, hidden), parameters.builder()).unwrap();
    (stack, Adam::new(&parameters, AdamConfig::default()))
}

fn carried_state_and_varied_lengths_level_off() {
    let ((lstm, mut adam), mut state) = (model(Cell::Lstm, 16), None);
    let mut growth = |lengths: &mut dyn Iterator<Item = usize>| {
        let train = || {
            for length in lengths {
                let output = lstm
                    .forward(&constant(&[length, 7], 4), state.as_ref())
                    .unwrap();
                adam.step(mse(&output.steps, &constant(&[length, 7], 16)).unwrap())
                    .unwrap();
                state = Some(output.last.carry().unwrap());
            }
        };
        measure(train).bytes_current
    };
    growth(&mut std::iter::repeat_n(20, 10));
    assert_eq!(growth(&mut std::iter::repeat_n(20, 1000)), 0);

    // The tape of the longest is 230 kB, and those of all 500 together are 58 MB.
    assert!(growth(&mut (1..=500)) < 700_000);
    assert!(growth(&mut (1..=500).map(|index| 1 + index * 7 % 500)) < 100_000);
}

fn inference_saves_no_activations() {
    let (frozen, input) = (
        model(Cell::Lstm, 16).0.freeze().unwrap(),
        constant(&[50_000], 4),
    );
    let peak = measure(|| drop(frozen.forward(&input, None).unwrap())).bytes_max;
    let output = 50_000 * 16 * 4;
    assert!((output..output * 11 / 10).contains(&peak), "{peak}");
}

fn long_sequences_take_linear_memory() {
    for cell in [Cell::RnnTanh, Cell::Gru, Cell::Lstm] {
        let (stack, mut adam) = model(cell, 4);
        let input = constant(&[100_000], 4);
        let step = || {
            assert!(
                adam.step(mse(&stack.forward(&input, None).unwrap().steps, &input).unwrap())
                    .unwrap()
                    > 0.0
            )
        };
        // An LSTM's tape is seven vectors a step, of at most 64 bytes each.
        let peak = measure(step).bytes_max;
        assert!(peak < 100_000 * 600, "{cell:?}: {peak}");
    }
}

/// The counter sees one thread, and the kernels share their buffers, so the checks run in turn.
#[test]
fn on_a_small_stack() {
    let checks = || {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .build()
            .unwrap();
        Engine::current()
            .unwrap()
            .with_pool(Arc::new(pool))
            .scope(|| {
                carried_state_and_varied_lengths_level_off();
                inference_saves_no_activations();
                long_sequences_take_linear_memory();
            });
    };
    std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(checks)
        .unwrap()
        .join()
        .unwrap();
}
