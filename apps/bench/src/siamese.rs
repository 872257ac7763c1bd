//! The `siamese` workload: the `concat` model of question pairs, on a frozen embedding.

use anyhow::Result;
use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_models::{Siamese, SiameseConfig, SiameseKind};
use refrain_tensor::{Packed, Packing, Parameters, Seed};

use crate::prepared::{Prepared, Variation, scaled};

const WORDS: u32 = 80_000;
const FEATURES: usize = 50;
const PAIRS: usize = 64;

pub fn prepare(variation: Variation) -> Result<Prepared> {
    let mut config = SiameseConfig::of(SiameseKind::Concat);
    (config.embedding, config.dropout) = (FEATURES, 0.0);
    config.max_tokens = scaled(config.max_tokens, variation.length);
    let pairs = scaled(PAIRS, variation.batch);
    let parameters = Parameters::seeded(0);
    let mut rng = Seed::new(0).rng();
    parameters.freeze(Siamese::EMBEDDING);
    let model = Siamese::new(&config, WORDS as usize, parameters.builder())?;

    let tokens = 0..2 * pairs * config.max_tokens;
    let ids = Vec::from_iter(tokens.map(|_| rng.random_range(0..WORDS)));
    let ids = model.pack(&ids.chunks(config.max_tokens).collect::<Vec<_>>())?;
    let labels = Tensor::from_iter((0..pairs).map(|_| rng.random_range(0..2u32)), &Device::Cpu)?;
    for (name, table) in parameters.named() {
        if variation.closed_gates && name == Siamese::EMBEDDING {
            table.set(&(table.as_tensor() + 900.0 / FEATURES as f64)?)?;
        }
    }

    // Each weight takes part in three products, except that the embedding needs no gradient.
    let (hidden, tokens) = (config.hidden, config.max_tokens);
    let recurrent = 2 * tokens * 4 * hidden * (3 * hidden + 2 * FEATURES);
    let head = 3 * hidden * (2 * (tokens + 2) * 3 * hidden + 3 * hidden + 2);
    let targets = Packed::new(labels.clone(), Packing::new(&[pairs]))?;
    let data = [ids.clone(), targets];
    let loss = move || model.loss(&ids, &labels, Some(Seed::new(0)));
    let operations = 2.0 * (pairs * (recurrent + head)) as f64;
    Prepared::new(Box::new(loss), (&parameters, data), operations, variation)
}
