//! A trained model at work.

use std::path::{Path, PathBuf};

use refrain_dataset::Dataset;
use refrain_recipes_core::{Model, Result};
use refrain_train::Progress;

use crate::Data;
use crate::description::{Description, Network};
use crate::source::Source;

/// The steps of one forward pass, unless the user sets them.
const WINDOW: usize = 512;

/// A trained model, ready to predict. A prediction depends on its row and the earlier rows of its
/// site alone, but for inputs that are known in advance, and for a model that fills gaps.
#[derive(Clone, Debug)]
pub struct Predictor {
    pub(crate) description: Description,
    pub(crate) model: Network,
    /// Its file.
    pub(crate) path: PathBuf,
    pub(crate) window: usize,
}

impl Predictor {
    pub(crate) fn new(model: Model<Description>) -> Self {
        Self {
            description: model.description,
            model: model.network,
            path: model.path,
            window: WINDOW,
        }
    }

    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Model::open(run).map(Self::new)
    }

    /// Takes this many steps at once, and carries the state on. That changes the memory needed,
    /// and not the result. 0 counts as 1.
    #[must_use]
    pub fn window(self, steps: usize) -> Self {
        let window = steps.max(1);
        Self { window, ..self }
    }

    /// The columns of the sites and of the times that it was trained on.
    #[doc(hidden)]
    pub fn key_columns(&self) -> [Option<&str>; 2] {
        let layout = &self.description.layout;
        [layout.site.as_deref(), layout.time.as_deref()]
    }

    pub(crate) fn read(
        &self,
        data: &Data,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let (layout, encoder) = (&self.description.layout, &self.description.encoder);
        let mut source = Source::open(data, layout.names())?;
        source.join_attributes(layout.site.clone())?;
        let is_read = with_targets || encoder.reads_targets();
        let dataset = source.read(layout.clone(), is_read, !with_targets, progress)?;
        encoder.check(&dataset, progress)?;
        if self.description.interval.is_some() && self.description.calibration.ends.is_empty() {
            progress.warn("the model has no intervals yet: they are calibrated when its run ends, so resume that");
        }
        Ok(dataset)
    }
}
