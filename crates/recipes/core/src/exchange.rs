//! Models from PyTorch, and to it and ONNX.

use crate::foreign_weights::is_foreign;
use crate::model::check_size;
use crate::{Description, ForeignWeights, Model, Recipe};
use crate::{Error, Result, ensure_settings, fault};
use std::collections::BTreeMap;
use std::path::Path;

use candle_core::Tensor;
use refrain_models::CellKind;
use refrain_store::Array;
use refrain_store::onnx::Cell;
use refrain_store::{ModelFile, write_atomically};
use refrain_tensor::Parameters;
use refrain_train::{Overrides, Progress, Run, save_model};

use refrain_store::onnx::Graph;

/// What `eval` says of a model that has seen no data.
pub const UNFITTED: &str =
    "the model was imported, so its baselines were fitted to no training data and show little";

/// What a model is exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A graph from raw inputs to results, with its scalers.
    Onnx,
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
    ensure_settings!(
        !out.exists()
            || out
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none()),
        "{}: it is in use; give a new or empty folder",
        out.display()
    );
    let (application, weights) = (R::Description::APPLICATION, &Run::model_of(weights));
    let folder = config.and_then(Path::parent).unwrap_or(Path::new(""));
    let given = config
        .map(Overrides::read::<R::Settings>)
        .transpose()?
        .unwrap_or_default();
    let mut alone = given.apply(&R::Settings::default())?;
    let mut foreign = ForeignWeights::read(weights, weights, R::sections(&mut alone).1)?;
    let mut settings = given.apply(&R::sizes(&foreign).apply(&R::plain_settings())?)?;

    let run = Path::new(".").join(folder);
    let is_of_run = config.is_some_and(|config| config == Run::config_of(folder))
        && Run::model_of(&run).is_file()
        && !is_foreign(&Run::model_of(&run), application);
    let described = is_of_run
        .then(|| Run::model_of(&run))
        .or_else(|| (!is_foreign(weights, application)).then(|| weights.clone()));
    let describes_data = R::sections(&mut settings).1.describes_data();
    let description = match described.filter(|_| !describes_data) {
        Some(model) => {
            let description = ModelFile::read(&model, application)?.description;
            progress.note(&format!(
                "taking the layers, scalers and labels of {}",
                model.display()
            ));
            description
        }
        None if !describes_data && given.run()?.threads.is_some() => {
            return Err(fault!(
                Settings,
                "{}: a training run's settings lack its scalers and labels; give the config.toml in the run folder, beside its model",
                config.unwrap_or(folder).display()
            ));
        }
        None => R::describe(&settings, &mut foreign, folder, progress).map_err(
            |error| match config {
                Some(config) => error.at(format!("cannot import with {}", config.display())),
                None => error.at("cannot import without a config file"),
            },
        )?,
    };
    check_size(&description)?;
    let parameters = Parameters::seeded(0);
    description.build(parameters.builder())?;
    foreign.load_into(&parameters)?;
    foreign.warn_of_relu(progress);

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
    let (
        Model {
            description, path, ..
        },
        weights,
    ) = Model::<R::Description>::open_with_weights(run)?;
    if format == Format::Safetensors {
        return std::fs::read(&path).map_err(Error::reading(&path));
    }
    let graph = Graph::new(arrays(&weights)?);
    graph.note("application", R::Description::APPLICATION);
    graph.note("model", &description);
    R::draw(&description, &graph)?;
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
        _ => Cell::Rnn,
    }
}
