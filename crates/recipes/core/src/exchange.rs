//! Models from PyTorch, and to it and ONNX.

use std::path::Path;

use refrain_models::CellKind;
use refrain_store::onnx::{Cell, Graph};
use refrain_store::{Frozen, write_atomically};
use refrain_tensor::Parameters;
use refrain_train::{Overrides, Progress, Run};

use crate::foreign_weights::is_foreign;
use crate::model::{arrays, check_size, load};
use crate::{Description, Error, ForeignWeights, Model, Recipe, Result, ensure_settings, fault};

/// What `eval` says of a model that has seen no data.
pub const UNFITTED: &str =
    "the model was imported, so its baselines were fitted to no training data and show little";

/// What a model is exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A graph from raw inputs to results, with its scalers.
    Onnx,
    /// The same with a state that goes in and comes out, so that a sequence can be run in parts.
    OnnxWithState,
    /// For speech, the same from samples in place of features.
    OnnxFromSamples,
    /// The weights under PyTorch's names, with the description in the metadata.
    Safetensors,
}

/// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
pub fn import<R: Recipe>(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let is_empty = out.read_dir().is_ok_and(|mut all| all.next().is_none());
    ensure_settings!(
        is_empty || !out.exists(),
        "{}: it is in use; give a new or empty folder",
        out.display()
    );
    let (application, weights) = (R::Description::APPLICATION, &Run::model_of(weights));
    let folder = config.and_then(Path::parent).unwrap_or(Path::new(""));
    let given = config.map(Overrides::read::<R::Settings>).transpose()?;
    let given = given.unwrap_or_default();
    let mut alone = given.apply(&R::Settings::default())?;
    let mut foreign = ForeignWeights::read(weights, weights, R::sections(&mut alone).1)?;
    let sizes = R::sizes(&foreign);
    let mut settings = given.apply(&sizes.apply(&R::plain_settings(&alone))?)?;

    let beside = Run::model_of(&Path::new(".").join(folder));
    let is_of_run = config.is_some_and(|config| config == Run::config_of(folder));
    let of_run = (is_of_run && beside.is_file()).then_some(&beside);
    let mut models = of_run.into_iter().chain([weights]);
    let described = models.find(|model| !is_foreign(model, application));
    let describes_data = R::sections(&mut settings).1.describes_data();
    let description = match described.filter(|_| !describes_data) {
        Some(model) => {
            let description = load::<R::Description>(model)?.0;
            let is_trained = |name: &str| !name.starts_with(Frozen::PREFIX);
            foreign.weights.retain(|name, _| is_trained(name));
            let model = model.display();
            progress.note(&format!("taking the layers, scalers and labels of {model}"));
            description
        }
        None => {
            ensure_settings!(
                describes_data || given.run()?.threads.is_none(),
                "{}: a training run's settings lack its scalers and labels; give the config.toml in the run folder, beside its model",
                config.unwrap_or(folder).display()
            );
            foreign.check_cell(&sizes, &given)?;
            let with = config.map_or("without a config file".into(), |config| {
                format!("with {}", config.display())
            });
            let described = R::describe(&settings, &mut foreign, folder, progress);
            described.map_err(|error| error.at(format!("cannot import {with}")))?
        }
    };
    check_size(&description)?;
    let parameters = Parameters::seeded(0);
    description.build(parameters.builder())?;
    foreign.load_into(&parameters)?;

    let unwritten = |cause| refrain_train::Error::Write {
        path: out.to_owned(),
        cause,
    };
    std::fs::create_dir_all(out).map_err(unwritten)?;
    description.save(&Run::model_of(out), &parameters)?;
    let config = toml::to_string(&settings).map_err(|cause| fault!(Settings, "{cause}"))?;
    Ok(write_atomically(&Run::config_of(out), config.as_bytes())?)
}

/// The bytes of the model in a run folder or a model file.
pub fn export<R: Recipe>(run: &Path, format: Format) -> Result<Vec<u8>> {
    let (mut model, weights) = Model::<R::Description>::open_with_weights(run)?;
    if format == Format::Safetensors {
        return std::fs::read(&model.path).map_err(Error::reading(&model.path));
    }
    let (mut weights, frozen) = (arrays(weights.into_iter())?, model.description.frozen());
    weights.extend(frozen.map(|own| (*own.0).clone()).unwrap_or_default());
    let mut graph = Graph::new(weights);
    graph.wants_samples = format == Format::OnnxFromSamples;
    graph.wants_state = format == Format::OnnxWithState;
    graph.note("application", R::Description::APPLICATION);
    graph.note("model", &model.description);
    R::draw(&model.description, &graph).map_err(|error| error.at(model.path.display()))?;
    ensure_settings!(
        graph.has_state() == graph.wants_state,
        "{}: this model's graph carries no state from one call to the next; export it without one",
        model.path.display()
    );
    graph.finish().map_err(|cause| Error::Model(cause.into()))
}

/// A model's cell, as its graph has it.
pub fn onnx_cell(kind: CellKind) -> Cell {
    match kind {
        CellKind::Gru => Cell::Gru,
        CellKind::Lstm => Cell::Lstm,
        CellKind::RnnRelu => Cell::RnnRelu,
        _ => Cell::Rnn,
    }
}
