//! Kaldi's speech features.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use refrain_audio::{Audio, Extractor, FeatureConfig};

use crate::arrays::{Given, invalid, values};
use crate::threads::detached;

/// `[frames, values]` of `samples` at `rate`, with a model's feature `settings` as JSON.
#[pyfunction]
pub fn features<'py>(
    samples: Given<'py>,
    rate: u32,
    settings: &str,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let config: FeatureConfig = serde_json::from_str(settings).map_err(invalid)?;
    let (py, samples) = (samples.py(), values(&samples)?);
    let features = detached(py, || {
        let extractor = Extractor::new(&config)?;
        let raw = extractor.extract(&Audio::new(samples.to_vec(), rate)?)?;
        Ok::<_, refrain_audio::Error>(raw.with_deltas(config.deltas))
    })?;
    let shape = [features.frames(), features.width()];
    features.into_values().into_pyarray(py).reshape(shape)
}
