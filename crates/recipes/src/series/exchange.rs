//! Models of time series from PyTorch, and for other programs.

use std::path::Path;

use anyhow::{Result, ensure};
use refrain_models::RegressorKind;
use refrain_train::{Overrides, Progress};

use super::baselines::BaselineRules;
use super::encoder::Encoder;
use super::inference::or_numbered;
use super::predictor::Description;
use super::{ColumnSettings, Settings, Transform};
use crate::dataset::{Features, Input, Layout};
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
        let has_convolutions = bare.weights.keys().any(|name| name.starts_with("conv"));
        sizes.set(
            "model",
            "kind",
            if has_convolutions {
                Some("cnn-gru")
            } else {
                bare.cell().filter(|&cell| cell != "rnn")
            },
        );
        sizes
    }

    fn describe(settings: &Settings, bare: &mut Bare, _: &Path, _: &dyn Progress) -> Result<Self> {
        settings.validate()?;
        let Settings {
            columns,
            series,
            import,
            ..
        } = settings;
        ensure!(
            series.horizon == 0
                && series.transform == Transform::None
                && columns.categorical.is_empty(),
            "an imported model reads numbers and predicts its own step, so leave out series.horizon, series.transform and columns.categorical"
        );
        let (inputs, targets) = (
            inputs(settings, bare)?,
            or_numbered(&columns.target, "y", bare.needed("out.weight", 0)?),
        );
        let encoder = Encoder {
            features: Features::imported(&inputs, import)?,
            targets: import.target_scalers(targets.len())?,
            forecast: None,
            never_negative: Vec::new(),
            gains: Vec::new(),
        };
        let layout = Layout {
            site: columns.site.clone(),
            files_are_sites: false,
            time: Some(columns.time.clone().unwrap_or_else(|| "time".into()))
                .filter(|name| !name.is_empty()),
            dates: columns.dates,
            missing: columns.missing.clone(),
            targets,
            inputs,
            attributes: Default::default(),
        };
        let baselines = BaselineRules {
            means: encoder.targets.iter().map(|scaler| scaler.mean()).collect(),
            ridge: vec![vec![0.0; encoder.width(&layout) + 1]; encoder.outputs()],
            history: None,
        };
        Ok(Self {
            layout,
            transform: Transform::None,
            encoder,
            network: settings.model,
            baselines,
            imported: true,
        })
    }
}

/// The inputs in the network's order, with as many layers as the weights have room for.
fn inputs(settings: &Settings, bare: &Bare) -> Result<Vec<Input>> {
    let (
        ColumnSettings {
            inputs, layered, ..
        },
        kind,
    ) = (&settings.columns, settings.model.kind);
    let named = Vec::from_iter(
        layered
            .iter()
            .filter(|name| !inputs.contains(name))
            .chain(inputs)
            .cloned(),
    );
    let width = bare.needed(
        if kind == RegressorKind::Lstm {
            "lstm.weight_ih_l0"
        } else {
            "gru.weight_ih_l0"
        },
        1,
    )?;
    let (names, layers) = match kind {
        RegressorKind::CnnGru => (
            or_numbered(&named, "x", bare.needed("conv1_1.weight", 1)?),
            width / bare.needed("fc2.weight", 0)?,
        ),
        _ if layered.is_empty() => (or_numbered(&named, "x", width), 1),
        _ => {
            let layers = (width + layered.len()).saturating_sub(named.len()) / layered.len();
            (named, layers)
        }
    };
    let input = |name: &String| {
        Input::numbers(
            name,
            if layered.is_empty() || layered.contains(name) {
                layers.max(1)
            } else {
                1
            },
        )
    };
    Ok(names.iter().map(input).collect())
}
