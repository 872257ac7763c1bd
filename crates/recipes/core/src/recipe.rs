//! What an application gives to the sequence that all share.

use std::path::Path;

use refrain_store::onnx::Graph;
use refrain_train::{Inventory, Overrides, Progress, Run, TrainSettings};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::folds::Folds;
use crate::{Description, ForeignWeights, ImportSettings, Result, Start, fault};

/// What a run will validate on, which decides how its model is chosen.
#[derive(Clone, Copy, Debug)]
pub struct Validation {
    /// Whether it is taken from the training data, rather than given.
    pub is_held_out: bool,
    /// Whether it is too little to choose an epoch.
    pub is_few: bool,
    /// Whether a mean of the last eighth of the epochs' weights is the default.
    pub averages: bool,
}

/// What the steps of a run are given.
#[non_exhaustive]
pub struct Context<'a, R: Recipe> {
    /// The user's settings, over those of the model that `run.init` names, over the defaults. They are
    /// settled anew between the steps.
    pub settings: R::Settings,
    /// The defaults, which a step may fit further to what it has found.
    pub defaults: R::Settings,
    /// The weights that the run starts from.
    pub start: Start<R::Description>,
    /// Where news goes.
    pub progress: &'a dyn Progress,
}

impl<R: Recipe> Context<'_, R> {
    /// The `count` folds of the run in `folder`, which has the data of `inventory`.
    #[doc(hidden)]
    pub fn folds<'a>(
        &'a self,
        count: usize,
        folder: &'a Path,
        inventory: &'a Inventory,
    ) -> Folds<'a, R::Settings> {
        Folds {
            count,
            folder,
            application: R::Description::APPLICATION,
            settings: &self.settings,
            inventory,
            progress: self.progress,
        }
    }
}

/// An application, as the data that a run has read. [`train`](crate::train) calls the methods from
/// `defaults` to `learn` in their order here. Those after them are for import and export.
pub trait Recipe: Sized {
    /// The sections of a run's `config.toml`.
    type Settings: Serialize + DeserializeOwned + Default + Clone;
    /// What its model file holds beside the weights.
    type Description: Description;
    /// What a program hands to training.
    type Input<'a>;
    /// The data once it is divided.
    type Divided;
    /// What training returns.
    type Trained;

    /// The beginnings of the settings that [`lend`](Self::lend) sets, but a user may change.
    const FREE: &[&str] = &["model.dropout"];

    /// The sections `[train]` and `[import]`.
    fn sections(settings: &mut Self::Settings) -> (&mut TrainSettings, &ImportSettings);

    /// Refuses settings that are out of range, or do not go together.
    fn validate(settings: &Self::Settings) -> Result<()>;

    /// Puts the settings of an `earlier` model in `settings`.
    fn lend(earlier: &Self::Description, settings: &mut Self::Settings);

    /// The defaults under which the data is read.
    fn defaults(_: &Self::Input<'_>, _: &Overrides, _: &dyn Progress) -> Result<Self::Settings> {
        Ok(Self::Settings::default())
    }

    /// Reads the data, and fits the defaults to it.
    fn read(input: Self::Input<'_>, context: &mut Context<Self>) -> Result<Self>;

    /// What validation will have under these settings.
    fn validation(&mut self, settings: &Self::Settings) -> Validation;

    /// Holds out what validation needs. The inventory lets a resumed run notice other data.
    fn split(self, context: &mut Context<Self>) -> Result<(Self::Divided, Inventory)>;

    /// Builds a [`Trainee`](crate::Trainee) and its task, and has [`teach`](crate::teach) train and
    /// judge it.
    fn learn(data: Self::Divided, context: Context<Self>, run: Run) -> Result<Self::Trained>;

    /// The settings that the shapes of some weights give away.
    fn sizes(foreign: &ForeignWeights) -> Overrides {
        foreign.sizes()
    }

    /// The settings of a PyTorch script that does nothing special, beside those that were `given`.
    fn plain_settings(_given: &Self::Settings) -> Self::Settings {
        Self::Settings::default()
    }

    /// The model of some weights, whose rows it may reorder. Paths are taken from the folder.
    fn describe(
        _: &Self::Settings,
        _: &mut ForeignWeights,
        _: &Path,
        _: &dyn Progress,
    ) -> Result<Self::Description> {
        Err(fault!(Settings, "this application imports no weights"))
    }

    /// Adds a model's inputs, nodes, outputs and metadata to its ONNX graph.
    fn draw(_: &Self::Description, _: &Graph) -> Result<()> {
        Err(fault!(Settings, "this application has no ONNX graph"))
    }
}
