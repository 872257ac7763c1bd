//! Kaldi's features in ONNX, from samples.

use refrain_audio::{Extractor, FeatureConfig, FeatureKind};
use refrain_recipes_core::{Result, ensure_settings};
use refrain_store::onnx::{Batch, Value};

/// The raw features of steps of one sample. There is at least one frame, if only of padding.
pub(super) fn features<'g>(samples: Batch<'g>, config: &FeatureConfig) -> Result<Batch<'g>> {
    ensure_settings!(
        config.dither == 0.0,
        "a graph cannot dither as this model's features do; export one that takes features"
    );
    let (graph, extractor) = (samples.steps.graph, Extractor::new(config)?);
    let (window, filters, cepstra) = extractor.tables();
    let [length, shift] = [window.len(), config.shift()].map(|own| graph.integer(own as i64));
    let count = |samples: Value<'g>, least| {
        ((samples + shift - length) / shift).with("Max", graph.integer(least))
    };
    let starts = count(samples.steps.size(1), 1).range() * shift;
    let places = (starts.unsqueeze(1) + length.range()).reshape(&[-1]);
    let frames = samples.at(places).reshape(&[0, -1, window.len() as i64]);
    let frames = frames * graph.float(Extractor::SAMPLE_SCALE.into());
    let frames = frames - frames.sum(2) / graph.float(window.len() as f64);
    let before = frames.pick((0..window.len()).map(|place| place.saturating_sub(1)));
    let emphasised = frames - before * graph.float(Extractor::PREEMPHASIS.into());
    let power = emphasised.power_spectrum(&window, window.len().next_power_of_two());
    let floor = || graph.float(f32::EPSILON.into());
    let log = |energies| floor().with("Max", energies).map("Log");
    let mut steps = log(power.with("MatMul", graph.matrix(&filters, config.mel_bins)));
    if config.kind == FeatureKind::Mfcc {
        let cepstra = graph.matrix(&cepstra, config.mel_bins).transpose(&[1, 0]);
        steps = steps.with("MatMul", cepstra);
        if config.energy {
            let energy = log((frames * frames).sum(2));
            steps = energy.along("Concat", 2, &[steps.slice(2, 1..i64::MAX)]);
        }
    }
    let lengths = count(samples.lengths, 0);
    Ok(Batch { steps, lengths })
}
