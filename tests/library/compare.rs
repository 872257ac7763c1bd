//! Seeded tensors, engines, and the one tolerance.

use std::sync::Arc;

use candle_core::{DType, Device, Result, Tensor};
use rand::Rng;
use refrain_rnn::{Cell, FinalState};
use refrain_tensor::{Engine, Isa, Packed, Packing, Seed};

pub const CELLS: [Cell; 4] = [Cell::RnnTanh, Cell::RnnRelu, Cell::Lstm, Cell::Gru];

/// The largest error, relative to the largest magnitude in the expected tensor.
const TOLERANCE: f64 = 1e-4;

pub fn values(tensor: &Tensor) -> Vec<f64> {
    if tensor.elem_count() == 0 {
        return Vec::new();
    }
    tensor
        .flatten_all()
        .unwrap()
        .to_dtype(DType::F64)
        .unwrap()
        .to_vec1()
        .unwrap()
}

#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor, what: &str) {
    assert_eq!(found.dims(), expected.dims(), "{what}");
    let expected = values(expected);
    let bound = TOLERANCE
        * expected
            .iter()
            .fold(0.0, |largest, value| value.abs().max(largest));
    for (index, (found, expected)) in values(found).into_iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= bound,
            "{what}[{index}] is {found}, expected {expected} ± {bound}"
        );
    }
}

pub fn all_finite(tensor: &Tensor) -> bool {
    values(tensor).iter().all(|value| value.is_finite())
}

/// Uniform within ±1.
pub fn random(dims: &[usize], seed: Seed) -> Tensor {
    let mut rng = seed.rng();
    let values = (0..dims.iter().product()).map(|_| rng.random_range(-1.0..1f32));
    Tensor::from_vec(values.collect(), dims, &Device::Cpu).unwrap()
}

pub fn random_batch(lengths: &[usize], features: usize, seed: u64) -> Packed {
    let packing = Packing::new(lengths);
    Packed::new(
        random(&[packing.rows(), features], Seed::new(seed)),
        packing,
    )
    .unwrap()
}

/// `h` and, if there is one, `c`.
pub fn vectors(state: &FinalState) -> Result<Vec<Tensor>> {
    Ok([state.h()?].into_iter().chain(state.c()?).collect())
}

/// Every instruction set of this machine and AMX's stand-in, on `threads` threads.
pub fn engines(threads: usize) -> Vec<Engine> {
    let pool = Arc::new(
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap(),
    );
    Isa::testable()
        .into_iter()
        .map(|isa| Engine::new(isa).with_pool(Arc::clone(&pool)))
        .collect()
}
