//! Kaldi's speech features.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use refrain_audio::{Audio, Extractor, FeatureConfig, FeatureKind};

use crate::arrays::{Given, values};
use crate::threads::detached;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    rate: u32,
    sample_rate: u32,
    mel_bins: usize,
    low_hertz: f64,
    high_hertz: f64,
    window_ms: f64,
    shift_ms: f64,
    deltas: usize,
}

/// `[frames, values]`: MFCC given the number of cepstra and whether the first is the energy, and
/// else log-mel energies.
#[pyfunction]
pub fn features<'py>(
    samples: Given<'py>,
    settings: Settings,
    cepstra: Option<(usize, bool)>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let mut config = FeatureConfig::default();
    config.kind = FeatureKind::Fbank;
    config.sample_rate = settings.sample_rate;
    config.mel_bins = settings.mel_bins;
    config.low_hertz = settings.low_hertz;
    config.high_hertz = settings.high_hertz;
    config.window_ms = settings.window_ms;
    config.shift_ms = settings.shift_ms;
    config.deltas = settings.deltas;
    if let Some((cepstra, energy)) = cepstra {
        (config.kind, config.cepstra, config.energy) = (FeatureKind::Mfcc, cepstra, energy);
    }
    let (py, samples) = (samples.py(), values(&samples)?);
    let features = detached(py, || {
        let extractor = Extractor::new(&config)?;
        let raw = extractor.extract(&Audio::new(samples.to_vec(), settings.rate)?)?;
        Ok::<_, refrain_audio::Error>(raw.with_deltas(settings.deltas))
    })?;
    let shape = [features.frames(), features.width()];
    features.into_values().into_pyarray(py).reshape(shape)
}
