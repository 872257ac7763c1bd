//! Taggers from PyTorch, and for other programs.

use std::path::Path;

use anyhow::{Result, ensure};
use refrain_train::{Overrides, Progress};

use super::Settings;
use super::columns::Columns;
use super::encoder::Encoder;
use super::labeler::Description;
use super::labels::Classes;
use crate::dataset::{Features, Input};
use crate::exchange::{self, Bare, Portable};
use refrain_store::onnx::Graph;

exchange::entry_points!(Description);

impl Portable for Description {
    exchange::common_items!();

    fn draw(&self, graph: &Graph) -> Result<()> {
        super::graph::draw(self, graph)
    }

    fn sizes(bare: &Bare) -> Overrides {
        let mut sizes = bare.sizes();
        sizes.set("model", "cell", bare.cell());
        sizes.set("model", "bidirectional", Some(bare.is_bidirectional()));
        // The defaults would add to the inputs.
        sizes.set("tagging", "changes", Some(Vec::<i64>::new()));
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
        ensure!(
            settings.tagging.changes.is_empty(),
            "an imported model reads its columns alone, so leave out tagging.changes"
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
                changes: Vec::new(),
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
            log_weights: Vec::new(),
            offsets: Vec::new(),
            sleep: settings.sleep.clone(),
            imported: true,
        })
    }
}
