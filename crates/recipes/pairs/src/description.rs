//! What a model file holds beside the weights, and the network that it describes.

use candle_nn::VarBuilder;
use refrain_models::{Siamese, SiameseConfig, SiameseKind, SiameseShape};
use refrain_recipes_core::{Result, ensure_model};
use refrain_store::Frozen;
use refrain_text::Tokenizer;
use serde::{Deserialize, Serialize};

use crate::encoder::{Encoder, LIKENESSES, token_width};
use crate::labels::Labels;
use crate::wording::Wording;

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "pairs";

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    pub tokenizer: Tokenizer,
    pub network: SiameseConfig,
    pub columns: Vec<String>,
    /// The probability from which a pair is called a duplicate.
    pub threshold: f64,
    /// The same within a list, where duplicates are rare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search_threshold: Option<f64>,
    pub baselines: BaselineRules,
    /// Whether it came from PyTorch, and so has seen no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    #[serde(default, skip_serializing_if = "Labels::are_duplicates")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoder: Option<Encoder>,
    /// In a model of duplicates alone, without an encoder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Wording>,
}

impl Description {
    /// Whether the network's logits are all there is to a prediction.
    pub fn is_network_alone(&self) -> bool {
        self.encoder.is_none() && self.wording.is_none()
    }
}

/// The baselines, as fitted to the training pairs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaselineRules {
    /// Whether most were duplicates.
    pub majority: bool,
    pub overlap_threshold: f64,
}

impl refrain_recipes_core::Description for Description {
    const APPLICATION: &str = APPLICATION;
    type Network = Siamese;

    fn build(&self, builder: VarBuilder) -> Result<Siamese> {
        let mut shape = SiameseShape::PLAIN;
        (shape.outputs, shape.is_ordered) = (self.labels.outputs(), self.labels.are_classes());
        if let Some(encoder) = &self.encoder {
            let bert = &encoder.bert;
            bert.check()?;
            ensure_model!(
                [encoder.alone.outputs(), encoder.prior.outputs()] == [shape.outputs; 2],
                "its labels do not fit each other"
            );
            shape.encoder = token_width(bert.width(), self.network.kind == SiameseKind::Aligned);
            shape.likenesses = LIKENESSES + 2 * bert.width();
        }
        let rows = self.tokenizer.rows();
        Ok(Siamese::of_shape(&self.network, rows, shape, builder)?)
    }

    fn frozen(&mut self) -> Option<&mut Frozen> {
        Some(&mut self.encoder.as_mut()?.bert.transformer.weights)
    }
}
