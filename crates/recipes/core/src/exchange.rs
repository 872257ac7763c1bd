//! Models from PyTorch, and to it and ONNX.

use std::collections::BTreeMap;
use std::path::Path;

use candle_core::Tensor;
use refrain_models::CellKind;
use refrain_store::onnx::{Cell, Graph};
use refrain_store::{Array, ModelFile, write_atomically};
use refrain_tensor::Parameters;
use refrain_train::{Overrides, Progress, Run, save_model};

use crate::foreign_weights::is_foreign;
use crate::model::check_size;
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
            let description = ModelFile::read(model, application)?.description;
            let model = model.display();
            progress.note(&format!("taking the layers, scalers and labels of {model}"));
            description
        }
        None if !describes_data && given.run()?.threads.is_some() => {
            return Err(fault!(
                Settings,
                "{}: a training run's settings lack its scalers and labels; give the config.toml in the run folder, beside its model",
                config.unwrap_or(folder).display()
            ));
        }
        None => {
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
    save_model(&Run::model_of(out), application, &description, &parameters)?;
    let config = toml::to_string(&settings).map_err(|cause| fault!(Settings, "{cause}"))?;
    Ok(write_atomically(&Run::config_of(out), config.as_bytes())?)
}

/// The bytes of the model in a run folder or a model file.
pub fn export<R: Recipe>(run: &Path, format: Format) -> Result<Vec<u8>> {
    let (model, weights) = Model::<R::Description>::open_with_weights(run)?;
    if format == Format::Safetensors {
        return std::fs::read(&model.path).map_err(Error::reading(&model.path));
    }
    let mut graph = Graph::new(arrays(&weights)?);
    graph.wants_state = format == Format::OnnxWithState;
    graph.note("application", R::Description::APPLICATION);
    graph.note("model", &model.description);
    R::draw(&model.description, &graph)?;
    ensure_settings!(
        graph.has_state() == graph.wants_state,
        "{}: this model's graph carries no state from one call to the next; export it without one",
        model.path.display()
    );
    graph.finish().map_err(|cause| Error::Model(cause.into()))
}

fn arrays(weights: &BTreeMap<String, Tensor>) -> Result<BTreeMap<String, Array>> {
    let array = |(name, tensor): (&String, &Tensor)| {
        let (shape, values) = (tensor.dims().to_vec(), tensor.flatten_all()?.to_vec1()?);
        Ok((name.clone(), Array { shape, values }))
    };
    weights.iter().map(array).collect()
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
