//! The `cnn-gru` workload: convolutions over soil layers, and a GRU over days.

use anyhow::Result;
use candle_core::Tensor;
use rand::Rng;
use refrain_models::{Regressor, RegressorConfig};
use refrain_tensor::{Parameters, Seed, mse};

use crate::prepared::{Prepared, Variation, random_rows};

const FEATURES: usize = 9;
const LAYERS: usize = 10;
const SITES: usize = 40;
const DAYS: usize = 730;
const FEW: usize = 8;

pub fn prepare(variation: Variation) -> Result<Prepared> {
    let (parameters, seed) = (Parameters::seeded(0), Seed::new(0));
    let config = RegressorConfig::default();
    let model = Regressor::new(&config, [FEATURES, LAYERS], 1, parameters.builder())?;
    let (packing, shift) = (variation.packing(SITES, DAYS), variation.mean(FEATURES));
    let mut inputs = random_rows(&packing, &[FEATURES, LAYERS], shift, seed.at(0))?;
    if variation.few_profiles {
        let mut rng = seed.at(2).rng();
        let picks =
            (0..packing.rows()).map(|_| rng.random_range(0..FEW.min(packing.rows())) as u32);
        let picks = Tensor::from_iter(picks, inputs.rows().device())?;
        inputs = inputs.apply(&|rows: &Tensor| rows.index_select(&picks, 0))?;
    }
    let targets = random_rows(&packing, &[1], 0.0, seed.at(1))?;

    // Each weight takes part in three products, except that the input needs no gradient. As is
    // usual, products with a convolution's padding count.
    let products = parameters.named().into_iter().map(|(name, weight)| {
        let passes = if name.starts_with("conv1_") { 2 } else { 3 };
        match weight.rank() {
            3 => weight.elem_count() * passes * LAYERS,
            2 => weight.elem_count() * passes,
            _ => 0,
        }
    });
    let operations = 2.0 * packing.rows() as f64 * products.sum::<usize>() as f64;
    let data = [inputs.clone(), targets.clone()];
    let seed = (!variation.without_dropout).then_some(seed);
    let loss = move || mse(&model.forward(&inputs, None, seed)?.steps, &targets);
    Prepared::new(Box::new(loss), (&parameters, data), operations, variation)
}
