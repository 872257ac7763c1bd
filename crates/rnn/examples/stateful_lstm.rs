//! A stateful LSTM 16→16 on 128 synthetic streams, 20 steps at a time, with a loop of its own.
//! It learns to predict the next step of each stream.
//!
//! `cargo run --release --example stateful_lstm`

use std::time::Instant;

use candle_core::{Device, Result, Tensor};
use refrain_rnn::{Lstm, LstmConfig};
use refrain_tensor::{Adam, AdamConfig, Packed, Packing, Parameters, Recycler, mse};

const STREAMS: usize = 128;
const WINDOW: usize = 20;
const FEATURES: usize = 16;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

/// A window of waves from step `start` on. Packed rows go step by step, and stream by stream.
fn window(start: usize) -> Result<Packed> {
    let values = (0..WINDOW * STREAMS).flat_map(|row| {
        let (step, stream) = (start + row / STREAMS, row % STREAMS);
        let phase = (step % 25) as f32 * std::f32::consts::TAU / 25.0 + stream as f32;
        (0..FEATURES).map(move |feature| 0.5 * (phase + feature as f32).sin())
    });
    let rows = Tensor::from_iter(values, &Device::Cpu)?.reshape(((), FEATURES))?;
    Packed::new(rows, Packing::new(&[WINDOW; STREAMS]))
}

fn main() -> Result<()> {
    let parameters = Parameters::seeded(7);
    let lstm = Lstm::new(LstmConfig::new(FEATURES, FEATURES), parameters.builder())?;
    let mut adam = Adam::new(&parameters, AdamConfig::default().learning_rate(0.01));

    let mut state = None;
    for step in 0..1000 {
        let (inputs, targets) = (window(step * WINDOW)?, window(step * WINDOW + 1)?);
        let start = Instant::now();
        let output = lstm.forward(&inputs, state.as_ref())?;
        let loss = adam.step(mse(&output.steps, &targets)?)?;
        // The next window starts where this one ended, and backward stops there.
        state = Some(output.last.carry()?);
        if step % 100 == 0 {
            println!("step {step:3}  loss {loss:.6}  {:.2?}", start.elapsed());
        }
    }
    Ok(())
}
