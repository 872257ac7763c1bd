//! The encoder of Whisper (Radford et al. 2022), at each utterance's own length.

use refrain_store::Frozen;
use refrain_store::onnx::{Attribute, Batch, Value};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::spectrum::{self, HOP};
use crate::transformer::{Family, Transformer, add};

const FAMILY: Family = Family {
    types: &["whisper"],
    example: "openai/whisper-tiny",
    keys: ["encoder_attention_heads", "activation_function"],
    first: "conv1.weight",
    layers: "layers",
    parts: [
        "self_attn.q_proj",
        "self_attn.k_proj",
        "self_attn.v_proj",
        "self_attn.out_proj",
        "fc1",
        "fc2",
        "self_attn_layer_norm",
        "final_layer_norm",
    ],
    norms_first: true,
};
const POSITIONS: &str = "embed_positions.weight";

/// Turns speech into a vector for every 20 ms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whisper(pub Transformer);

/// For every `stride` of some rows, each value with those of the row before and after it.
fn taps(rows: &[f32], width: usize, stride: usize) -> Vec<f32> {
    let padded = [&vec![0.0; width], rows, &vec![0.0; width]].concat();
    let windows = padded.windows(3 * width).step_by(stride * width);
    let taps = windows
        .flat_map(|own| (0..width).map(move |at| [0, 1, 2].map(|tap| own[tap * width + at])));
    Vec::from_iter(taps).into_flattened()
}

impl Whisper {
    /// The sample rate that it hears.
    pub const RATE: u32 = spectrum::RATE;
    /// The samples that give one vector.
    pub const FRAME: usize = 2 * HOP;

    /// Reads a folder, or else fetches the model of this name from the hub or its cache.
    pub fn fetch(name: &str) -> Result<Self> {
        let own = Self(Transformer::fetch(name, &FAMILY)?.0);
        own.check().map(|()| own)
    }

    /// Fails unless the weights fit each other.
    pub fn check(&self) -> Result<()> {
        let fits = |count: usize| count == self.width() && count == self.0.size(POSITIONS, 1);
        let trial = match self.encode(&[0.0; Self::FRAME]) {
            Ok(own) if !fits(own.len()) => Err(Error("its layers differ in width".into())),
            trial => trial,
        };
        self.0.check(trial)
    }

    /// The values in a vector.
    pub fn width(&self) -> usize {
        self.0.size("conv2.weight", 0)
    }

    /// `[frames, width]` for the whole frames of samples from -1 to 1. More than the 30 s that it
    /// has positions for are heard in equal parts.
    pub fn encode(&self, samples: &[f32]) -> Result<Vec<f32>> {
        let (own, frames) = (&self.0, samples.len() / Self::FRAME);
        let (positions, bands) = (own.array(POSITIONS)?, own.size(FAMILY.first, 1));
        let parts = frames.div_ceil(own.size(POSITIONS, 0).max(1)).max(1);
        let mut all = Vec::new();
        let length = frames.div_ceil(parts).max(1) * Self::FRAME;
        for part in samples[..frames * Self::FRAME].chunks(length) {
            let rows = own.activated("conv1", &taps(&spectrum::log_mel(part, bands)?, bands, 1))?;
            let mut rows = own.activated("conv2", &taps(&rows, own.size(FAMILY.first, 0), 2))?;
            add(&mut rows, &positions.values);
            let rows = own.run(&FAMILY, rows, &[part.len() / Self::FRAME])?;
            all.extend(own.norm("layer_norm", &rows)?);
        }
        Ok(all)
    }

    /// The same in ONNX, for up to 30 s in steps of one sample.
    pub fn draw<'g>(&self, mut samples: Batch<'g>) -> Batch<'g> {
        let (own, graph) = (&self.0, samples.steps.graph);
        let named = |name: &str| format!("{}{name}", Frozen::PREFIX);
        let weights = |layer: &str| {
            ["weight", "bias"].map(|part| graph.weight(&named(&format!("{layer}.{part}"))))
        };
        let gelu = |rows: Value<'g>| {
            let share = (rows * graph.float(0.5f64.sqrt())).map("Erf") + graph.float(1.0);
            rows * share * graph.float(0.5)
        };
        let norm =
            |layer: &str, rows: Value<'g>| rows.through("LayerNormalization", &weights(layer), &[]);

        let frame = graph.integer(Self::FRAME as i64);
        samples.lengths = samples.lengths / frame * frame;
        let mut frames = spectrum::draw(samples, own.size(FAMILY.first, 1));
        for (layer, stride) in [("conv1", 1), ("conv2", 2)] {
            let attributes = [
                ("pads", Attribute::Integers(&[1, 1])),
                ("strides", Attribute::Integers(&[stride])),
            ];
            let channels = frames.masked().transpose(&[0, 2, 1]);
            let rows = channels.through("Conv", &weights(layer), &attributes);
            frames = Batch {
                steps: gelu(rows.transpose(&[0, 2, 1])),
                lengths: frames.lengths / graph.integer(stride),
            };
        }
        let table = graph.weight(&named(POSITIONS));
        let mut rows = frames.steps + table.along("Gather", 0, &[frames.steps.size(1).range()]);
        let heard = frames.mask().reshape(&[0, 1, 1, -1]);
        for layer in own.layers(&FAMILY) {
            let [query, key, value, output, wide, narrow, first, second] =
                FAMILY.parts.map(|part| format!("{layer}.{part}"));
            let normed = norm(&first, rows);
            let shape = [0, 0, own.heads as i64, -1];
            let by_head = |layer: &str| normed.linear(&named(layer)).reshape(&shape);
            let query = by_head(&query).transpose(&[0, 2, 1, 3]);
            let scores = query.with("MatMul", by_head(&key).transpose(&[0, 2, 3, 1]));
            let scores = scores / graph.float(((self.width() / own.heads) as f64).sqrt());
            let shares = scores.only(heard, -1e30).map("Softmax");
            let mixed = shares.with("MatMul", by_head(&value).transpose(&[0, 2, 1, 3]));
            let mixed = mixed.transpose(&[0, 2, 1, 3]).reshape(&[0, 0, -1]);
            rows = rows + mixed.linear(&named(&output));
            rows = rows + gelu(norm(&second, rows).linear(&named(&wide))).linear(&named(&narrow));
        }
        frames.with(norm("layer_norm", rows))
    }
}
