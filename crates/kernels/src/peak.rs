//! The machine's own limit, to judge the kernels by.

use std::hint::black_box;
use std::time::Instant;

use crate::Engine;
use crate::simd::{Simd, dispatch};

/// Independent sums: enough to hide the latency, and few enough for 16 registers.
const CHAINS: usize = 12;
const ROUNDS: usize = 10_000_000;

/// The GFLOP/s of nothing but multiply-adds on all of the engine's threads, measured now.
pub fn measure_peak(engine: &Engine) -> f64 {
    let (threads, start) = (engine.threads(), Instant::now());
    engine.map_shares(0..threads, |_| {
        dispatch!(engine.isa(), simd => {
            let mut sums = [simd.splat(0.0); CHAINS];
            for sum in &mut sums {
                *sum = simd.splat(black_box(1.0));
            }
            let (factor, addend) = (simd.splat(black_box(0.5)), simd.splat(black_box(0.5)));
            for _ in 0..ROUNDS {
                for sum in &mut sums {
                    *sum = sum.mul_add(factor, addend);
                }
            }
            for sum in sums {
                black_box(sum.raw);
            }
        });
    });
    (2 * CHAINS * ROUNDS * engine.isa().lanes() * threads) as f64
        / start.elapsed().as_nanos() as f64
}
