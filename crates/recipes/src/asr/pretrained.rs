//! Starting from an earlier model.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use refrain_tensor::Parameters;
use refrain_train::Progress;

use super::Settings;
use super::recogniser::{Description, Recogniser};
use super::vocabulary::Vocabulary;
use crate::starting::load_with_classes;

/// The parameters that have a row for each class.
const HEAD: [&str; 2] = ["fc1.weight", "fc1.bias"];

pub(super) struct Pretrained {
    description: Description,
    weights: BTreeMap<String, Tensor>,
}

impl Pretrained {
    pub fn open(run: &Path) -> Result<Self> {
        let (Recogniser { description, .. }, weights) = Recogniser::open_with_weights(run)?;
        Ok(Self {
            description,
            weights,
        })
    }

    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Puts the model's own settings in `settings`.
    pub fn lend_settings(&self, settings: &mut Settings) {
        let Description {
            front_end,
            network,
            vocabulary,
        } = &self.description;
        settings.model = *network;
        settings.features = front_end.features.clone();
        settings.input.stack = front_end.stack;
        settings.text.units = vocabulary.units();
    }

    /// Fails if the weights would mean nothing under `settings`.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        let mut own = settings.clone();
        self.lend_settings(&mut own);
        (own.model.dropout, own.text) = (settings.model.dropout, settings.text);
        let changes = refrain_train::differences(&own, settings)?;
        ensure!(
            changes.is_empty(),
            "the layers and features must be those of the --init model, but {}; leave those settings out",
            changes.join("; ")
        );
        Ok(())
    }

    /// Overwrites `parameters`, except for the output rows of symbols that are new.
    pub fn load_into(
        &self,
        parameters: &Parameters,
        vocabulary: &Vocabulary,
        progress: &dyn Progress,
    ) -> Result<()> {
        let classes = vocabulary
            .classes_in(&self.description.vocabulary)
            .into_iter();
        let classes: Vec<_> = classes.map(|class| Some(class? as usize)).collect();
        load_with_classes(
            parameters,
            &self.weights,
            HEAD,
            &classes,
            vocabulary.units().noun(),
            progress,
        )
    }
}
