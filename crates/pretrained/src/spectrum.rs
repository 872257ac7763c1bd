//! Whisper's log-mel spectrum, which differs from Kaldi's in every detail.

use std::f64::consts::TAU;

use realfft::RealFftPlanner;
use refrain_kernels::{Engine, Linear};
use refrain_store::onnx::Batch;

use crate::error::Result;

pub(crate) const RATE: u32 = 16_000;
pub(crate) const HOP: usize = 160;
const WINDOW: usize = 400;
const BINS: usize = WINDOW / 2 + 1;
const LEAST_ENERGY: f32 = 1e-10;
/// The powers of ten below its loudest value that a spectrum keeps.
const DEPTH: f32 = 8.0;

fn hann(place: usize) -> f64 {
    0.5 - 0.5 * (TAU * place as f64 / WINDOW as f64).cos()
}

/// `[bands, BINS]`: triangles of equal area on Slaney's scale, which is linear up to 1 kHz.
fn filters(bands: usize) -> Vec<f32> {
    let step = 6.4f64.ln() / 27.0;
    let edge = |index: usize| match (15.0 + 8f64.ln() / step) * index as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => mel * 200.0 / 3.0,
        mel => 1000.0 * (step * (mel - 15.0)).exp(),
    };
    let filter = |band: usize| {
        let [low, middle, high] = [band, band + 1, band + 2].map(edge);
        (0..BINS).map(move |bin| {
            let hertz = bin as f64 * f64::from(RATE) / WINDOW as f64;
            let height = ((hertz - low) / (middle - low)).min((high - hertz) / (high - middle));
            (2.0 * height.max(0.0) / (high - low)) as f32
        })
    };
    (0..bands).flat_map(filter).collect()
}

/// `[samples / HOP, bands]`. Windows are centred, and the samples mirrored at both ends.
pub(crate) fn log_mel(samples: &[f32], bands: usize) -> Result<Vec<f32>> {
    let transform = RealFftPlanner::new().plan_fft_forward(WINDOW);
    let (mut frame, mut spectrum) = (transform.make_input_vec(), transform.make_output_vec());
    let (window, last) = (Vec::from_iter((0..WINDOW).map(hann)), samples.len() - 1);
    let mut power = Vec::new();
    for centre in (0..samples.len()).step_by(HOP) {
        for (place, (value, weight)) in frame.iter_mut().zip(&window).enumerate() {
            let index = (centre + place).abs_diff(WINDOW / 2);
            *value = f64::from(samples[last - last.abs_diff(index)]) * weight;
        }
        let done = transform.process(&mut frame, &mut spectrum);
        done.expect("the transform made its own buffers");
        power.extend(spectrum.iter().map(|bin| bin.norm_sqr() as f32));
    }
    let energies =
        Linear::new(&filters(bands), None, BINS, bands)?.forward(&Engine::current()?, &power)?;
    let levels = Vec::from_iter(energies.iter().map(|own| own.max(LEAST_ENERGY).log10()));
    let floor = levels.iter().copied().fold(f32::MIN, f32::max) - DEPTH;
    let scaled = levels.iter().map(|own| own.max(floor) / 4.0 + 1.0);
    Ok(scaled.collect())
}

/// The same in ONNX, from steps of one sample.
pub(crate) fn draw(samples: Batch, bands: usize) -> Batch {
    let graph = samples.steps.graph;
    let integer = |value: usize| graph.integer(value as i64);
    let centres = (samples.steps.size(1) / integer(HOP)).range() * integer(HOP);
    let places = centres.unsqueeze(1) + integer(WINDOW).range() - integer(WINDOW / 2);
    let last = samples.lengths.unsqueeze(1) - integer(1);
    let mirrored = last - (last - places.reshape(&[-1]).map("Abs")).map("Abs");
    let frames = samples.at(mirrored).reshape(&[0, -1, WINDOW as i64]);
    let power = frames.power_spectrum(&Vec::from_iter((0..WINDOW).map(hann)), WINDOW);
    let filters = graph.matrix(&filters(bands), BINS).transpose(&[1, 0]);
    let energies = power.with("MatMul", filters);
    let energies = energies.with("Max", graph.float(LEAST_ENERGY.into()));
    let levels = Batch {
        steps: energies.map("Log") / graph.float(std::f64::consts::LN_10),
        lengths: samples.lengths / integer(HOP),
    };
    let least = LEAST_ENERGY.log10().into();
    let heard = levels.steps.only(levels.mask(), least);
    let floor = heard.largest(1).largest(2) - graph.float(DEPTH.into());
    levels.with(levels.steps.with("Max", floor) / graph.float(4.0) + graph.float(1.0))
}
