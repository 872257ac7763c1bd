//! Models of time series from PyTorch.

use refrain_dataset::{Features, Input, Layout};
use refrain_models::RegressorKind;
use refrain_recipes_core::{ForeignWeights, Result, ensure_settings};
use refrain_train::Overrides;

use crate::baselines::BaselineRules;
use crate::description::Description;
use crate::encoder::Encoder;
use crate::inference::or_numbered;
use crate::{Settings, Transform};

pub(crate) fn sizes(foreign: &ForeignWeights) -> Overrides {
    let mut sizes = foreign.sizes();
    let has_convolutions = foreign.weights.keys().any(|name| name.starts_with("conv"));
    let kind = match has_convolutions {
        true => Some("cnn-gru"),
        false => foreign.cell().filter(|&cell| cell != "rnn"),
    };
    sizes.set("model", "kind", kind);
    sizes
}

pub(crate) fn describe(settings: &Settings, foreign: &mut ForeignWeights) -> Result<Description> {
    settings.validate()?;
    let (columns, series, import) = (&settings.columns, &settings.series, &settings.import);
    let is_plain = series.interval.is_none() && series.transform == Transform::None;
    ensure_settings!(
        is_plain && !series.reads_targets() && columns.categorical.is_empty(),
        "an imported model reads numbers and predicts its own step, so leave out series.horizon, series.fill, series.interval, series.transform and columns.categorical"
    );
    let inputs = inputs(settings, foreign)?;
    let targets = or_numbered(&columns.target, "y", foreign.needed("out.weight", 0)?);
    let widths = Vec::from_iter(inputs.iter().map(|input| input.columns.len()));
    let features = Features::imported(&inputs, import.input_scalers(&widths)?);
    let encoder = Encoder::plain(features, import.target_scalers(targets.len())?);
    let time = columns.time.clone().unwrap_or_else(|| "time".into());
    let layout = Layout {
        site: columns.site.clone(),
        time: Some(time).filter(|name| !name.is_empty()),
        dates: columns.dates,
        missing: columns.missing.clone(),
        targets,
        inputs,
        ..Layout::default()
    };
    let baselines = BaselineRules {
        means: encoder.targets.iter().map(|scaler| scaler.mean()).collect(),
        ridge: Vec::new(),
        history: None,
    };
    Ok(Description {
        layout,
        transform: Transform::None,
        encoder,
        network: settings.model,
        baselines,
        imported: true,
        interval: None,
        calibration: Default::default(),
    })
}

/// The inputs in the network's order, with as many layers as the weights have room for.
fn inputs(settings: &Settings, foreign: &ForeignWeights) -> Result<Vec<Input>> {
    let (inputs, layered) = (&settings.columns.inputs, &settings.columns.layered);
    let kind = settings.model.kind;
    let unlisted = layered.iter().filter(|name| !inputs.contains(name));
    let named = Vec::from_iter(unlisted.chain(inputs).cloned());
    let width = match kind {
        RegressorKind::Lstm => foreign.needed("lstm.weight_ih_l0", 1)?,
        _ => foreign.needed("gru.weight_ih_l0", 1)?,
    };
    let (names, layers) = match kind {
        RegressorKind::CnnGru => (
            or_numbered(&named, "x", foreign.needed("conv1_1.weight", 1)?),
            width / foreign.needed("fc2.weight", 0)?,
        ),
        _ if layered.is_empty() => (or_numbered(&named, "x", width), 1),
        _ => {
            let layers = (width + layered.len()).saturating_sub(named.len()) / layered.len();
            (named, layers)
        }
    };
    let input = |name: &String| {
        let is_layered = layered.is_empty() || layered.contains(name);
        Input::numbers(name, if is_layered { layers.max(1) } else { 1 })
    };
    Ok(names.iter().map(input).collect())
}
