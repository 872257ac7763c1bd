//! Taggers from PyTorch, and for other programs.

use std::path::Path;

use anyhow::{Result, ensure};
use candle_nn::VarBuilder;
use refrain_train::{Overrides, Progress};

use super::Settings;
use super::columns::Columns;
use super::encoder::Encoder;
use super::labeller::Description;
use super::labels::Classes;
use crate::dataset::{Features, Input};
use crate::exchange::{self, Bare, Portable};
use crate::onnx::Graph;
use crate::{Format, ImportSettings};

/// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
pub fn import(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    exchange::import::<Description>(weights, config, out, progress)
}

/// The model of a run folder or a model file, as the bytes of a file for other programs.
pub fn export(run: &Path, format: Format) -> Result<Vec<u8>> {
    exchange::export::<Description>(run, format)
}

impl Portable for Description {
    const APPLICATION: &str = super::APPLICATION;
    type Settings = Settings;

    fn section(settings: &Settings) -> &ImportSettings {
        &settings.import
    }

    fn make_layers(&self, builder: VarBuilder) -> Result<()> {
        self.build(builder).map(drop)
    }

    fn draw(&self, graph: &Graph) -> Result<()> {
        super::graph::draw(self, graph)
    }

    fn sizes(bare: &Bare) -> Overrides {
        let mut sizes = bare.sizes();
        sizes.set("model", "cell", bare.cell());
        sizes.set("model", "bidirectional", Some(bare.is_bidirectional()));
        // The default would double the inputs.
        sizes.set("tagging", "normalize", Some("training"));
        sizes
    }

    fn describe(settings: &Settings, bare: &mut Bare, _: &Path, _: &dyn Progress) -> Result<Self> {
        settings.validate()?;
        let Settings {
            columns, import, ..
        } = settings;
        ensure!(
            !columns.inputs.is_empty(),
            "columns.inputs must name the column of each input, in the model's order"
        );
        ensure!(
            columns.categorical.is_empty(),
            "an imported model's inputs are numbers, so leave out columns.categorical"
        );
        let inputs = Vec::from_iter(columns.inputs.iter().map(|name| Input::numbers(name, 1)));
        Ok(Self {
            classes: Classes::given(
                import.checked_labels(bare.needed("out.weight", 0)?)?,
                &settings.labels,
            )?,
            encoder: Encoder {
                normalize: settings.tagging.normalize,
                features: Features::imported(&inputs, import)?,
                elapsed: None,
            },
            columns: Columns {
                label: columns.label.clone().unwrap_or_else(|| "label".into()),
                id: columns.id.clone(),
                subject: columns.subject.clone(),
                time: columns.time.clone(),
                reads_time: false,
                dates: columns.dates,
                missing: columns.missing.clone(),
                inputs,
            },
            network: settings.model,
            majority: 0,
            sleep: settings.sleep.clone(),
            imported: true,
        })
    }
}
