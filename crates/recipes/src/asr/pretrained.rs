//! Starting from an earlier model.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use refrain_report::words::counted;
use refrain_tensor::Parameters;
use refrain_train::Progress;

use super::Settings;
use super::recogniser::{Description, Recogniser};
use super::vocabulary::Vocabulary;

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
        let (fresh, mut weights) = (parameters.snapshot()?, self.weights.clone());
        let classes = vocabulary.classes_in(&self.description.vocabulary);
        for name in HEAD {
            let row = |(class, earlier): (usize, &Option<u32>)| match earlier {
                Some(earlier) => self.weights[name].get(*earlier as usize),
                None => fresh[name].get(class),
            };
            let rows = classes
                .iter()
                .enumerate()
                .map(row)
                .collect::<Result<Vec<_>, _>>()?;
            weights.insert(name.to_owned(), Tensor::stack(&rows, 0)?);
        }
        parameters.load(&weights)?;

        let new = classes.iter().filter(|earlier| earlier.is_none()).count();
        let outputs = format!(
            "{} that the --init model has no output for",
            counted(new, vocabulary.units().noun())
        );
        ensure!(
            new == 0
                || parameters
                    .trainable()
                    .iter()
                    .any(|(name, _)| name == HEAD[0]),
            "fc1 cannot be frozen, since the transcripts have {outputs}"
        );
        if new > 0 {
            progress.note(&format!("learning {outputs}"));
        }
        Ok(())
    }
}
