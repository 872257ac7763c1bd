//! Tiny pretrained encoders with random weights, as folders.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_tensor::Seed;
use serde_json::json;

use crate::scratch::Scratch;

const WIDTH: usize = 24;

/// Each layer has a weight of its shape and a bias. One of one dimension is a norm.
fn write_weights(scratch: &Scratch, layers: Vec<(String, Vec<usize>)>) {
    let (mut weights, mut rng) = (HashMap::new(), Seed::new(1).rng());
    for (layer, shape) in layers {
        let bound = match layer.contains("position") {
            true => 0.01,
            false => (3.0 / shape[1..].iter().product::<usize>() as f32).sqrt(),
        };
        let values = (0..shape.iter().product()).map(|_| match shape.len() {
            1 => 1.0,
            _ => rng.random_range(-bound..bound),
        });
        let tensor = Tensor::from_vec(values.collect(), &shape[..], &Device::Cpu).unwrap();
        let bias = Tensor::new(vec![0.01f32; shape[0]], &Device::Cpu).unwrap();
        weights.extend([
            (format!("{layer}.weight"), tensor),
            (format!("{layer}.bias"), bias),
        ]);
    }
    candle_core::safetensors::save(&weights, scratch.path("encoder/model.safetensors")).unwrap();
}

/// The folder `encoder`. It has positions for 2 s.
pub fn write_whisper(scratch: &Scratch) {
    let config = json!({"model_type": "whisper", "encoder_attention_heads": 3});
    scratch.write("encoder/config.json", config.to_string());
    let mut layers = vec![
        ("conv1", vec![WIDTH, 80, 3]),
        ("conv2", vec![WIDTH, WIDTH, 3]),
        ("embed_positions", vec![100, WIDTH]),
    ];
    layers.extend(
        [
            "layer_norm",
            "layers.0.self_attn_layer_norm",
            "layers.0.final_layer_norm",
        ]
        .map(|name| (name, vec![WIDTH])),
    );
    let square = "layers.0.self_attn.q_proj layers.0.self_attn.k_proj layers.0.self_attn.v_proj layers.0.self_attn.out_proj layers.0.fc1 layers.0.fc2";
    layers.extend(square.split(' ').map(|name| (name, vec![WIDTH, WIDTH])));
    let named = |(name, shape)| (format!("model.encoder.{name}"), shape);
    write_weights(scratch, layers.into_iter().map(named).collect());
}

/// The folder `encoder`, with a token for each word of the sample.
pub fn write_bert(scratch: &Scratch) {
    let config = json!({"model_type": "bert", "num_attention_heads": 2, "layer_norm_eps": 1e-12});
    scratch.write("encoder/config.json", config.to_string());
    let texts = refrain_assets::question_pairs().flat_map(|pair| [pair.left, pair.right]);
    let words = texts
        .flat_map(|text| text.split(|own: char| !own.is_alphanumeric()))
        .map(str::to_lowercase);
    let words = std::collections::BTreeSet::from_iter(words);
    let tokens = ["[UNK]", "[CLS]", "[SEP]"]
        .map(String::from)
        .into_iter()
        .chain(words);
    let vocabulary = serde_json::Map::from_iter(tokens.zip((0..).map(|id| json!(id))));
    let tokenizer = json!({
        "normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    });
    scratch.write("encoder/tokenizer.json", tokenizer.to_string());
    let tables = [
        ("word", vocabulary.len()),
        ("position", 20),
        ("token_type", 1),
    ];
    let mut layers = Vec::from_iter(
        tables.map(|(name, rows)| (format!("embeddings.{name}_embeddings"), vec![rows, WIDTH])),
    );
    layers.push(("embeddings.LayerNorm".into(), vec![WIDTH]));
    for part in "attention.self.query attention.self.key attention.self.value attention.output.dense intermediate.dense output.dense attention.output.LayerNorm output.LayerNorm".split(' ') {
        layers.push((format!("encoder.layer.0.{part}"), vec![WIDTH; if part.ends_with("Norm") { 1 } else { 2 }]));
    }
    write_weights(scratch, layers);
}
