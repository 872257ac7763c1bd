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
