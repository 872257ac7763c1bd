//! Starting from an earlier model.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use refrain_tensor::Parameters;
use refrain_train::Progress;

use super::Settings;
use super::recognizer::{Description, Output, Recognizer};
use super::spelling::Spelling;
use crate::starting::load_with_classes;

/// The parameters that have a row for each class.
const HEAD: [&str; 2] = ["fc1.weight", "fc1.bias"];

pub(super) struct Pretrained {
    description: Description,
    weights: BTreeMap<String, Tensor>,
}

impl Pretrained {
    pub fn open(run: &Path) -> Result<Self> {
        let (Recognizer { description, .. }, weights) = Recognizer::open_with_weights(run)?;
        Ok(Self {
            description,
            weights,
        })
    }

    pub fn description(&self) -> &Description {
        &self.description
    }

    pub fn spelling(&self) -> Option<Spelling> {
        match &self.description.output {
            Output::Text(vocabulary) => vocabulary.spelling,
            Output::Labels { .. } => None,
        }
    }

    /// Puts the model's own settings in `settings`.
    pub fn lend_settings(&self, settings: &mut Settings) {
        let Description {
            front_end,
            network,
            output,
            ..
        } = &self.description;
        settings.model = *network;
        settings.features = front_end.features.clone();
        settings.input.stack = front_end.stack;
        settings.input.takes_audio = front_end.takes_audio;
        if let Output::Text(vocabulary) = output {
            settings.output.units = vocabulary.units;
            settings.output.normalize = vocabulary.spelling.is_some();
        }
    }

    /// Fails if the weights would mean nothing under `settings`.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        let mut own = settings.clone();
        self.lend_settings(&mut own);
        (own.model.dropout, own.output) = (settings.model.dropout, settings.output);
        let changes = refrain_train::differences(&own, settings)?;
        ensure!(
            changes.is_empty(),
            "the layers and features must be those of the --init model, but {}; leave those settings out",
            changes.join("; ")
        );
        Ok(())
    }

    /// Overwrites `parameters`, except for the output rows of classes that are new. Frame labels
    /// have no names, so they are the same only if there are as many.
    pub fn load_into(
        &self,
        parameters: &Parameters,
        output: &Output,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (classes, noun) = match (output, &self.description.output) {
            (Output::Text(own), Output::Text(earlier)) => {
                (own.classes_in(earlier), own.units.noun())
            }
            (Output::Labels { counts }, Output::Labels { counts: earlier })
                if counts.len() == earlier.len() =>
            {
                ((0..counts.len()).map(Some).collect(), "label")
            }
            _ => (vec![None; output.classes()], "label"),
        };
        load_with_classes(parameters, &self.weights, HEAD, &classes, noun, progress)
    }
}
